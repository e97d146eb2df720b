//! The settings of an S3 connection: the caller's options, and the `AWS_` variables that they leave in force.

use std::collections::BTreeMap;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{BackoffConfig, ClientConfigKey, ClientOptions, RetryConfig};

use crate::http::Endpoint;
use crate::{Error, Result};

const ADDRESS: [Key; 3] = [Key::Endpoint, Key::S3Endpoint, Key::S3Express];
const REGION: [Key; 2] = [Key::Region, Key::DefaultRegion];
const ACCESS_KEY: [Key; 3] = [Key::AccessKeyId, Key::SecretAccessKey, Key::Token];
const WEB_IDENTITY: [Key; 2] = [Key::WebIdentityTokenFile, Key::RoleArn];
const CONTAINER: [Key; 3] = [
    Key::ContainerCredentialsRelativeUri,
    Key::ContainerCredentialsFullUri,
    Key::ContainerAuthorizationTokenFile,
];
const SIGN_INS: [&[Key]; 4] = [&ACCESS_KEY, &WEB_IDENTITY, &CONTAINER, &[Key::SkipSignature]];

/// The start of a region's name, and its domain where that is not `amazonaws.com`.
const DOMAINS: [(&str, &str); 6] = [
    ("cn-", "amazonaws.com.cn"),
    ("eusc-", "amazonaws.eu"),
    ("us-iso-", "c2s.ic.gov"),
    ("us-isob-", "sc2s.sgov.gov"),
    ("eu-isoe-", "cloud.adc-e.uk"),
    ("us-isof-", "csp.hci.ic.gov"),
];

type Setting = (Key, String);

/// `options` have the names of the `AWS_` variables, in lower case.
pub fn builder(options: &[(String, String)]) -> Result<AmazonS3Builder> {
    let options = parse(options)?;
    let mut settings = variables();
    let all_variables = settings.clone();
    settings
        .retain(|(variable, _)| !options.iter().any(|option| displaces(option, *variable, &all_variables)));
    settings.extend(options);
    check_sign_in(&settings)?;
    settings.extend(regional_endpoints(&settings));

    let timeouts = ClientOptions::new().with_timeout_disabled().with_read_timeout(Duration::from_mins(1));
    // Retries outlast a short outage, and end well within a lease.
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(2), ..BackoffConfig::default() };
    let retry = RetryConfig { backoff, max_retries: 100, retry_timeout: Duration::from_secs(9) };
    let mut builder = AmazonS3Builder::new().with_client_options(timeouts).with_retry(retry);
    for (key, value) in settings {
        // The client panics on what cannot stand in a header.
        if value.chars().any(char::is_control) {
            return Err(Error::Config(format!("{} has a control character", key.as_ref())));
        }
        builder = builder.with_config(key, value);
    }
    let endpoint = builder.get_config_value(&Key::S3Endpoint).or(builder.get_config_value(&Key::Endpoint));
    match endpoint {
        Some(endpoint) if Endpoint::parse(&endpoint)?.is_loopback() => Ok(for_loopback(builder, &endpoint)),
        _ => Ok(builder),
    }
}

fn value_of(settings: &[Setting], key: Key) -> Option<&str> {
    settings.iter().rfind(|(each, _)| *each == key).map(|(_, value)| value.as_str())
}

/// Refuses half of a way to sign in. The library would pass over it, and sign in as the machine instead.
fn check_sign_in(settings: &[Setting]) -> Result<()> {
    let has = |key| value_of(settings, key).is_some();
    let pairs = [
        (Key::AccessKeyId, Key::SecretAccessKey),
        (Key::WebIdentityTokenFile, Key::RoleArn),
        (Key::ContainerCredentialsRelativeUri, Key::ContainerCredentialsRelativeUri),
        (Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile),
    ];
    let variable = |key: Key| key.as_ref().to_ascii_uppercase();
    match pairs.into_iter().find(|(source, _)| has(*source)) {
        Some((source, needed)) if !has(needed) && !has(Key::SkipSignature) => Err(Error::Config(format!(
            "cannot sign in to AWS with {} alone; set {} too",
            variable(source),
            variable(needed)
        ))),
        _ => Ok(()),
    }
}

/// The addresses of S3 and of the token service in a region that has a domain of its own, unless they are given.
fn regional_endpoints(settings: &[Setting]) -> Vec<Setting> {
    let region = REGION.iter().find_map(|key| value_of(settings, *key)).unwrap_or_default();
    let Some((_, domain)) = DOMAINS.iter().find(|(prefix, _)| region.starts_with(prefix)) else {
        return Vec::new();
    };
    let lacks = |keys: &[Key]| keys.iter().all(|key| value_of(settings, *key).is_none());
    let mut endpoints = Vec::new();
    if lacks(&[Key::Endpoint, Key::S3Endpoint]) {
        endpoints.push((Key::Endpoint, format!("https://s3.{region}.{domain}")));
    }
    if lacks(&[Key::StsEndpoint]) {
        endpoints.push((Key::StsEndpoint, format!("https://sts.{region}.{domain}")));
    }
    endpoints
}

fn parse(options: &[(String, String)]) -> Result<Vec<Setting>> {
    let mut settings = Vec::new();
    for (name, value) in options {
        let key = name.parse().map_err(|_| {
            Error::Config(format!(
                "an object store has no option {name:?}; it has endpoint, region, access_key_id, secret_access_key and others"
            ))
        })?;
        settings.extend(setting(key, value));
    }
    Ok(settings)
}

/// They are sorted by name, so that `AWS_ENDPOINT_URL` always overrides `AWS_ENDPOINT`.
fn variables() -> Vec<Setting> {
    let all: BTreeMap<_, _> = std::env::vars_os().collect();
    all.iter()
        .filter_map(|(name, value)| {
            let name = name.to_str().filter(|name| name.starts_with("AWS_"))?;
            setting(name.to_ascii_lowercase().parse().ok()?, value.to_str()?)
        })
        .collect()
}

/// An empty value counts as not given.
fn setting(key: Key, value: &str) -> Option<Setting> {
    (!value.trim().is_empty()).then(|| (key, value.trim().into()))
}

/// Whether a variable would send requests, or credentials, where this option says that they do not belong.
fn displaces(option: &Setting, variable: Key, variables: &[Setting]) -> bool {
    let (key, value) = option;
    let is_switched_off = ["false", "0", "off", "no", "n"].contains(&value.to_ascii_lowercase().as_str());
    if matches!(key, Key::S3Express | Key::SkipSignature) && is_switched_off {
        return false;
    }
    if variable == Key::Token && *key == Key::AccessKeyId {
        // A session token belongs to one access key.
        return !variables.contains(option);
    }
    let sign_in = |key| SIGN_INS.iter().position(|keys| keys.contains(&key));
    if let (Some(chosen), Some(other)) = (sign_in(*key), sign_in(variable)) {
        return chosen != other;
    }
    [&ADDRESS[..], &REGION].iter().any(|related| related.contains(key) && related.contains(&variable))
}

/// Plain HTTP is safe only because it stays on this machine, so the system's proxy must not get it.
fn for_loopback(builder: AmazonS3Builder, endpoint: &str) -> AmazonS3Builder {
    let builder = builder.with_allow_http(true);
    if builder.get_config_value(&Key::Client(ClientConfigKey::ProxyUrl)).is_some() {
        return builder;
    }
    // The library has no switch for this, but a proxy of our own displaces the system's. This one is never used.
    builder.with_proxy_url(endpoint).with_proxy_excludes("*,0.0.0.0/0,::/0")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(pairs: &[(Key, &str)]) -> Vec<Setting> {
        pairs.iter().map(|(key, value)| (*key, (*value).into())).collect()
    }

    #[test]
    fn a_region_with_a_domain_of_its_own_gets_its_own_servers() {
        let expected = [
            (Key::Endpoint, "https://s3.cn-north-1.amazonaws.com.cn"),
            (Key::StsEndpoint, "https://sts.cn-north-1.amazonaws.com.cn"),
        ];
        assert_eq!(regional_endpoints(&settings(&[(Key::Region, "cn-north-1")])), settings(&expected));
        let given = settings(&[(Key::DefaultRegion, "cn-north-1"), (Key::S3Endpoint, "https://example.com")]);
        assert_eq!(regional_endpoints(&given), settings(&expected[1..]));
        assert!(regional_endpoints(&settings(&[(Key::Region, "eu-west-1")])).is_empty());
    }

    #[test]
    fn half_of_a_sign_in_is_refused_unless_another_comes_first() {
        let container = (Key::ContainerCredentialsFullUri, "http://127.0.0.1/role");
        let refusal = check_sign_in(&settings(&[container])).unwrap_err().to_string();
        assert!(refusal.contains("set AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE too"));
        assert!(check_sign_in(&settings(&[(Key::WebIdentityTokenFile, "token")])).is_err());
        assert!(
            check_sign_in(&settings(&[container, (Key::AccessKeyId, "a"), (Key::SecretAccessKey, "b")]))
                .is_ok()
        );
    }
}
