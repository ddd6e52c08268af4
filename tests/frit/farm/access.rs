//! Who is let in: TLS, tokens, and the keys of workers.

use std::fs;
use std::process::Command;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use sha2::{Digest, Sha256};

use super::engine::Engine;
use super::lab::Lab;
use super::process::Process;
use crate::harness::Ran;

#[test]
fn tls_a_token_and_a_trusted_worker_are_all_required() {
    let recipe = "[test.dice]\nroot = ['sh']\nrun = 'cat /proc/sys/kernel/random/uuid'";
    let (engine, mut lab) = (Engine::new(), Lab::without_farm(recipe, &["builder"]));
    let [cert, key, secret] =
        ["cert.pem", "key.pem", "secret"].map(|name| lab.project.outside(name));
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    fs::write(&cert, made.cert.pem()).unwrap();
    fs::write(&key, made.signing_key.serialize_pem()).unwrap();
    fs::write(&secret, SECRET).unwrap();
    let url = engine.start(|config| {
        let tls =
            format!("false\n    credentials: {{tls-server-key: {key}, tls-server-cert: {cert}}}");
        let jwt = format!("method: jwt\n  algorithm: hs256\n  secret: {secret}");
        config.replace("mode: true", &format!("mode: {tls}")).replace("method: none", &jwt)
    });
    lab.farm = url.replace("grpc:", "grpcs:");
    let token = format!("{}={}", lab.farm.replace("grpcs:", "https:"), token());
    let client = |adjust: &dyn Fn(&mut Command)| -> Ran {
        let mut command = lab.command(&lab.project.here, &["--json", "test", "dice", "--rerun"]);
        adjust(&mut command);
        Process::start(&lab.project, &mut command).finish()
    };
    let admitted = |command: &mut Command| {
        command.env("SSL_CERT_FILE", &cert).env("FRIT_TOKENS", &token);
    };
    client(&|_| ()).exits(3).says("certificate");
    client(&|command| _ = command.env("SSL_CERT_FILE", &cert)).exits(3).says("authentication");

    let stranger = lab.worker_with("stranger", &[], admitted);
    client(&admitted).exits(3).says("its signer is not trusted");
    stranger.stop();
    let _builder = lab.worker_with("builder", &[], admitted);
    client(&admitted).ok().has("dice", "ran");
}

const SECRET: [u8; 64] = [b's'; 64];

/// A JSON Web Token, signed with HMAC-SHA256.
fn token() -> String {
    let parts = [r#"{"alg":"HS256","typ":"JWT"}"#, r#"{"sub":"tests","exp":4102444800}"#];
    let text = parts.map(|part| BASE64.encode(part)).join(".");
    let pass = |pad: u8, bytes: &[u8]| {
        Sha256::digest([&SECRET.map(|byte| byte ^ pad)[..], bytes].concat())
    };
    format!("{text}.{}", BASE64.encode(pass(0x5c, &pass(0x36, text.as_bytes()))))
}
