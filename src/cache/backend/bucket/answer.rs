//! What an S3 server's error means. The library's errors keep no headers, and take a missing bucket
//! for a missing object. So answers are read beneath it, and come up as the cause of its error.

use std::time::Duration;

use futures_util::future::BoxFuture;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use object_store::{ClientOptions, Error};
use reqwest::StatusCode;

use super::BackendError;
use super::network::retry_after;

#[derive(Debug)]
pub(super) struct AnswerReader<T>(pub(super) T);

impl HttpConnector for AnswerReader<ReqwestConnector> {
    fn connect(&self, options: &ClientOptions) -> Result<HttpClient, Error> {
        Ok(HttpClient::new(AnswerReader(self.0.connect(options)?)))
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
            let code = code_in(&String::from_utf8_lossy(&body)).unwrap_or_default().to_owned();
            let answer = Answer { status: head.status, code, wait: retry_after(&head.headers) };
            match answer.meaning() {
                Some(_) => Err(HttpError::new(HttpErrorKind::Unknown, answer)),
                None => Ok(HttpResponse::from_parts(head, body.into())),
            }
        })
    }
}

/// The server's other words are left out: they may quote the request, with its session token.
fn code_in(body: &str) -> Option<&str> {
    let code = body.split_once("<Code>")?.1.split_once("</Code>")?.0;
    crate::cache::layout::is_plain_word(code).then_some(code)
}

#[derive(Debug, thiserror::Error)]
#[error("{status}")]
struct Answer {
    status: StatusCode,
    /// Empty if the answer has no body, as one to HEAD.
    code: String,
    wait: Option<Duration>,
}

impl Answer {
    /// `None` for what is left to the library, such as a missing object or a failed condition.
    fn meaning(&self) -> Option<BackendError> {
        use BackendError::{Denied, Full, Refused, Transient, Unusable};
        let said = if self.code.is_empty() { self.status.to_string() } else { self.code.clone() };
        Some(match (self.status.as_u16(), self.code.as_str()) {
            (507, _) | (_, "QuotaExceeded" | "XMinioAdminBucketQuotaExceeded") => Full(said),
            (501, _) => Refused(format!("{said}; the server must support conditional writes")),
            (408 | 429 | 500.., _) | (400, "RequestTimeout" | "IncompleteBody" | "BadDigest") => {
                Transient(said, self.wait)
            }
            (_, "NoSuchBucket") => {
                Unusable(format!("{said}; create the bucket, or check its name and the endpoint"))
            }
            (301, _) | (400, "AuthorizationHeaderMalformed") => {
                Unusable(format!("{said}; set AWS_REGION to the bucket's region"))
            }
            (400 | 403, code) if code.contains("Token") => {
                Denied(format!("{said}; renew the AWS credentials"))
            }
            (403, "RequestTimeTooSkewed") => Denied(format!("{said}; set this machine's clock")),
            (400, "InvalidRange") => return None,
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
