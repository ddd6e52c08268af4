//! The kinds of bucket, and what to tell a user of each.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::cache::backend) enum Cloud {
    S3,
    Azure,
    Gcs,
}

impl Cloud {
    /// How a location is written.
    pub(super) fn form(self) -> &'static str {
        match self {
            Self::S3 => {
                "write s3://BUCKET/PREFIX, and name a server other than AWS in AWS_ENDPOINT_URL"
            }
            Self::Azure => {
                "write az://CONTAINER/PREFIX, and name the account in AZURE_STORAGE_ACCOUNT"
            }
            Self::Gcs => "write gs://BUCKET/PREFIX",
        }
    }

    pub(super) fn check_credentials(self) -> &'static str {
        match self {
            Self::S3 => "check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and the bucket's policy",
            Self::Azure => {
                "check the key, the SAS token or the identity in AZURE_*, and what it may do"
            }
            Self::Gcs => {
                "check GOOGLE_APPLICATION_CREDENTIALS or GOOGLE_BEARER_TOKEN, and its roles"
            }
        }
    }
}
