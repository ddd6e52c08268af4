//! `frit key`.

use super::options::Common;
use super::{Result, output, session};
use crate::cache::Keys;

#[derive(clap::Args)]
#[command(after_help = "The secret key is the file `signing-key` beside your settings, \
                        or the text of FRIT_SIGNING_KEY.")]
pub(super) struct Args {
    /// Set the present key aside and make a new one
    #[arg(long)]
    rotate: bool,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    let settings = session::settings()?;
    let (keys, retired) =
        if args.rotate { Keys::rotate(&settings)? } else { (Keys::create(&settings)?, None) };
    let public = keys.public().unwrap_or_default();
    let old = retired.as_ref().and_then(|(old, _)| old.public());
    if let Some((old, (_, path))) = old.zip(retired.as_ref()) {
        output::tell(&format!(
            "the old key is now in {}\nto keep using what it signed, add it to `trust`: {old}\n",
            path.display()
        ));
    }
    if common.json {
        let body = serde_json::json!({ "key": public, "retired": old });
        return Ok(output::document(true, &body)?);
    }
    Ok(output::print(&format!("{public}\n"))?)
}
