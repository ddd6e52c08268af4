//! The credentials of Azure and Google. `cache.rs` has what works alike on every back end.

use crate::cache::RANDOM;
use crate::cache_servers::{AZURE_KEY, AZURITE, Faulty, azure};
use crate::harness::{Project, Ran};

fn frit(project: &Project, arguments: &[&str], env: &[(&str, &str)]) -> Ran {
    project.here.key();
    let mut command = project.command(&[&["build", "random"], arguments].concat());
    let ran = Ran::from(command.envs(env.iter().copied()).output().unwrap());
    for (_, secret) in
        env.iter().filter(|(name, _)| name.ends_with("KEY") || name.ends_with("TOKEN"))
    {
        assert!(!ran.stderr.contains(secret), "{ran}");
    }
    ran
}

fn on_azure(project: &Project, arguments: &[&str], env: &[(&str, &str)]) -> Ran {
    let endpoint = format!("http://{}/frit", AZURITE.address);
    let account = [("AZURE_STORAGE_ACCOUNT", "frit"), ("AZURE_STORAGE_ENDPOINT", &endpoint)];
    frit(project, arguments, &[&account, env].concat())
}

#[test]
fn azure_takes_a_key_or_a_signature_and_names_what_is_wrong() {
    let (project, cache) = (Project::new(RANDOM), ["--cache", "az://cache/credentials"]);
    let push = [cache[0], cache[1], "--push"];
    on_azure(&project, &cache, &[("AZURE_STORAGE_KEY", "d3Jvbmc=")])
        .exits(3)
        .says("authentication with the cache az://cache/credentials failed: AuthorizationFailure");
    on_azure(&project, &cache, &[]).exits(3).says("check the key, the SAS token");
    on_azure(&project, &cache, &[("AZURE_STORAGE_KEY", "not base64")])
        .exits(3)
        .says("the Azure credentials cannot be used");
    on_azure(&project, &["--cache", "az://absent/x"], &[("AZURE_STORAGE_KEY", AZURE_KEY)])
        .exits(3)
        .says("ContainerNotFound; create the container");
    frit(&project, &cache, &[]).exits(3).says("name the account in AZURE_STORAGE_ACCOUNT");

    let reader = azure(&AZURITE, "sas", "r");
    on_azure(&project, &push, &[("AZURE_STORAGE_SAS_TOKEN", &reader)])
        .exits(3)
        .says("AuthorizationPermissionMismatch");
    let writer = azure(&AZURITE, "sas", "rwdl");
    on_azure(&project, &push, &[("AZURE_STORAGE_SAS_TOKEN", &writer)]).ok();
    project.frit(&["gc", "--all"]).ok();
    let fetch = [cache[0], cache[1], "--no-build", "*"];
    on_azure(&project, &fetch, &[("AZURE_STORAGE_SAS_TOKEN", &reader)]).ok().says("1 fetched");
}

fn refusing(project: &Project, status: &'static str, body: &'static str) -> Faulty {
    Faulty::start(project.dir(), move |it| it.answer(status, body.len(), body.as_bytes()))
}

#[test]
fn a_refused_login_is_an_error_and_no_miss() {
    let project = Project::new(RANDOM);
    let login = refusing(&project, "401 Unauthorized", r#"{"error": "invalid_client"}"#);
    let env = [
        ("AZURE_AUTHORITY_HOST", &*login.url),
        ("AZURE_TENANT_ID", "tenant"),
        ("AZURE_CLIENT_ID", "client"),
        ("AZURE_CLIENT_SECRET", "dummy-secret"),
    ];
    let cache = ["--cache", "az://cache/login"];
    on_azure(&project, &cache, &env).exits(3).says("the login was refused with invalid_client");
    on_azure(&project, &cache, &env[2..])
        .exits(3)
        .says("needs AZURE_CLIENT_ID and AZURE_TENANT_ID");
    let absent = [env[0], env[1], env[2], ("AZURE_FEDERATED_TOKEN_FILE", "absent")];
    on_azure(&project, &cache, &absent).exits(3).says("federated token file");
    on_azure(&project, &cache, &[("AZURE_USE_AZURE_CLI", "true"), ("PATH", "/absent")])
        .exits(3)
        .says("get-access-token");
}

#[test]
fn google_names_what_is_wrong() {
    let (project, cache) = (Project::new(RANDOM), ["--cache", "gs://builds/frit"]);
    for (status, body, said) in [
        (
            "401 Unauthorized",
            "<Error><Code>AuthenticationRequired</Code></Error>",
            "AuthenticationRequired; check GOOGLE_",
        ),
        (
            "403 Forbidden",
            "<Error><Code>AccessDenied</Code></Error>",
            "AccessDenied; check GOOGLE_",
        ),
        (
            "404 Not Found",
            "<Error><Code>NoSuchBucket</Code></Error>",
            "NoSuchBucket; create the bucket",
        ),
    ] {
        let server = refusing(&project, status, body);
        let env = [("GOOGLE_BASE_URL", &*server.url), ("GOOGLE_BEARER_TOKEN", "dummy-token")];
        frit(&project, &cache, &env).exits(3).says(said);
        assert!(server.requests()[0].contains("authorization: bearer dummy-token"));
    }
    let server = refusing(&project, "404 Not Found", "<Error><Code>NoSuchKey</Code></Error>");
    project.write("federated.json", r#"{"type": "external_account"}"#);
    let env =
        [("GOOGLE_BASE_URL", &*server.url), ("GOOGLE_APPLICATION_CREDENTIALS", "federated.json")];
    frit(&project, &cache, &env).exits(3).says("or an access token in GOOGLE_BEARER_TOKEN");
    frit(&project, &cache, &env[..1]).ok();
    assert!(!server.requests()[0].contains("authorization"));
}

#[test]
fn a_google_server_must_refuse_a_write_to_another_generation() {
    let project = Project::new(RANDOM);
    let careless = Faulty::start(project.dir(), |it| match &*it.method {
        "PUT" => it.answer("200 OK\r\nETag: \"tag\"\r\nx-goog-generation: 7", 0, b""),
        _ => it.answer("404 Not Found", 0, b""),
    });
    let env = [("GOOGLE_BASE_URL", &*careless.url), ("GOOGLE_BEARER_TOKEN", "dummy-token")];
    frit(&project, &["--cache", "gs://builds/frit", "--push"], &env).exits(3).says("it ignores");
    let requests = careless.requests();
    // A blob, which needs no condition, may have gone first.
    let is_lease = |head: &&String| head.starts_with("put") && head.contains("leases");
    let write = requests.iter().find(is_lease).unwrap();
    for header in ["x-goog-if-generation-match: 0", "cache-control: no-cache"] {
        assert!(write.contains(header), "{write}");
    }
}
