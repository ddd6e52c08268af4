//! What a bucket's error means. The library's errors keep no headers, and take a missing bucket
//! for a missing object. So answers are read beneath it, and come up as the cause of its error.

use std::time::Duration;

use futures_util::future::BoxFuture;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use object_store::{ClientOptions, Error};
use reqwest::StatusCode;

use super::cloud::Cloud;
use crate::cache::backend::interface::BackendError;
use crate::cache::backend::network::retry_after;
use crate::cache::layout::is_plain_word;

#[derive(Debug)]
pub(super) struct AnswerReader<T>(T, Cloud);

impl AnswerReader<ReqwestConnector> {
    pub(super) fn connector(cloud: Cloud) -> Self {
        Self(ReqwestConnector::default(), cloud)
    }
}

impl HttpConnector for AnswerReader<ReqwestConnector> {
    fn connect(&self, options: &ClientOptions) -> Result<HttpClient, Error> {
        Ok(HttpClient::new(AnswerReader(self.0.connect(options)?, self.1)))
    }
}

impl HttpService for AnswerReader<HttpClient> {
    fn call<'a: 'b, 'b>(
        &'a self,
        request: HttpRequest,
    ) -> BoxFuture<'b, Result<HttpResponse, HttpError>> {
        Box::pin(async move {
            let response = self.0.execute(request).await?;
            if response.status().is_success() {
                return Ok(response);
            }
            let (head, body) = response.into_parts();
            let body = body.bytes().await?;
            let text = String::from_utf8_lossy(&body);
            // Azure also says it in a header, which an answer to HEAD has too.
            let in_header = head.headers.get("x-ms-error-code").and_then(|it| it.to_str().ok());
            let code = code_in(&text).or(in_header.filter(|code| is_plain_word(code)));
            let answer = Answer {
                cloud: self.1,
                status: head.status,
                code: code.unwrap_or_default().to_owned(),
                refused_login: refused_login(&body),
                wait: retry_after(&head.headers),
            };
            match answer.meaning() {
                Some(_) => Err(HttpError::new(HttpErrorKind::Unknown, answer)),
                None => Ok(HttpResponse::from_parts(head, body.into())),
            }
        })
    }
}

/// The server's other words are left out: they may quote the request, with its session token.
pub(super) fn code_in(body: &str) -> Option<&str> {
    let code = body.split_once("<Code>")?.1.split_once("</Code>")?.0;
    is_plain_word(code).then_some(code)
}

/// The error of an OAuth server that was asked for a token, such as `invalid_client`.
fn refused_login(body: &[u8]) -> Option<String> {
    let document: serde_json::Value = serde_json::from_slice(body).ok()?;
    document["error"].as_str().filter(|code| is_plain_word(code)).map(str::to_owned)
}

#[derive(Debug, thiserror::Error)]
#[error("{status}")]
struct Answer {
    cloud: Cloud,
    status: StatusCode,
    /// Empty if the answer has no body, as one to HEAD.
    code: String,
    refused_login: Option<String>,
    wait: Option<Duration>,
}

impl Answer {
    /// `None` for what is left to the library, such as a missing object or a failed condition.
    fn meaning(&self) -> Option<BackendError> {
        use BackendError::{Denied, Full, Refused, Transient, Unusable};
        let said = if self.code.is_empty() { self.status.to_string() } else { self.code.clone() };
        let advice = self.cloud.check_credentials();
        Some(match (self.status.as_u16(), self.code.as_str()) {
            (507, _) | (_, "QuotaExceeded" | "XMinioAdminBucketQuotaExceeded") => Full(said),
            (501, _) => Refused(format!("{said}; the server must support conditional writes")),
            (408 | 429 | 500.., _) | (400, "RequestTimeout" | "IncompleteBody" | "BadDigest") => {
                Transient(said, self.wait)
            }
            (_, "NoSuchBucket") => {
                Unusable(format!("{said}; create the bucket, or check its name and the endpoint"))
            }
            (_, "ContainerNotFound") => {
                Unusable(format!("{said}; create the container, or check its name and the account"))
            }
            (_, _) if self.refused_login.is_some() => {
                let code = self.refused_login.as_deref().unwrap_or_default();
                Denied(format!("the login was refused with {code}; {advice}"))
            }
            (403, "RequestTimeTooSkewed") => Denied(format!("{said}; set this machine's clock")),
            (400, "InvalidRange") => return None,
            _ if self.cloud == Cloud::S3 => return self.meaning_on_s3(&said),
            // Azure tells a caller without credentials that a private container does not exist.
            (401 | 403, _) | (404, "ResourceNotFound") | (409, "PublicAccessNotPermitted") => {
                Denied(format!("{said}; {advice}"))
            }
            (400, _) => Unusable(format!("{said}; {advice}")),
            _ => return None,
        })
    }

    fn meaning_on_s3(&self, said: &str) -> Option<BackendError> {
        use BackendError::{Denied, Unusable};
        Some(match (self.status.as_u16(), self.code.as_str()) {
            (301, _) | (400, "AuthorizationHeaderMalformed") => {
                Unusable(format!("{said}; set AWS_REGION to the bucket's region"))
            }
            (400 | 403, code) if code.contains("Token") => {
                Denied(format!("{said}; renew the AWS credentials"))
            }
            (400, _) => Unusable(format!(
                "{said}; check AWS_REGION, and that the credentials have not expired"
            )),
            _ => return None,
        })
    }
}

/// What the server meant, if `error` comes from an answer that was read here.
pub(super) fn meaning_of(error: &Error) -> Option<BackendError> {
    let first: &(dyn std::error::Error + 'static) = error;
    let mut causes = std::iter::successors(Some(first), |error| error.source());
    causes.find_map(|cause| cause.downcast_ref::<Answer>()?.meaning())
}
