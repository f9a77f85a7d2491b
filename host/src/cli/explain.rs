//! `trimtab explain`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use http::{StatusCode, Uri};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;

use super::output::{self, Format};
use crate::model::truncated;
use crate::observe::one_line;

const PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_ANSWER: usize = 256 << 20;

#[derive(clap::Args)]
pub struct ExplainArgs {
    /// The object, such as pod/web-0; or key/NAME for a key of a controller without `for`
    #[arg(value_name = "KIND/NAME")]
    object: String,
    /// Its namespace; needed only where several have an object of that name
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
    /// Where the host listens, or where `kubectl port-forward` leads to it
    #[arg(long, env = "TRIMTAB_SERVER", default_value = "http://127.0.0.1:8081", value_name = "URL")]
    #[arg(value_parser = server)]
    server: Uri,
    /// How many events and reconciles to show
    #[arg(long, default_value_t = 10, value_name = "N")]
    limit: usize,
    /// The form of the result
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
}

/// Also takes what `--listen` takes.
fn server(text: &str) -> anyhow::Result<Uri> {
    let start = match text {
        _ if text.contains("://") => "",
        _ if text.starts_with(':') => "http://127.0.0.1",
        _ => "http://",
    };
    let is_plain = |uri: &Uri| uri.scheme_str() == Some("http") && !text.contains(['?', '#', '@']);
    let uri = format!("{start}{text}").parse().ok().filter(is_plain);
    uri.context("expected a URL such as http://127.0.0.1:8081; the host serves no HTTPS")
}

pub fn run(args: ExplainArgs) -> anyhow::Result<ExitCode> {
    let query = serde_urlencoded::to_string([
        ("object", args.object.as_str()),
        ("namespace", args.namespace.as_deref().unwrap_or_default()),
        ("limit", &args.limit.to_string()),
        ("output", if args.output == Format::Json { "json" } else { "text" }),
    ])?;
    let (server, runtime) = (&args.server, tokio::runtime::Builder::new_current_thread().enable_all().build()?);
    let answer = runtime.block_on(async { tokio::time::timeout(PATIENCE, ask(server, &query)).await? });
    let (status, body) = answer.with_context(|| {
        format!(
            "no answer from {server}; give --server, or reach a host in a cluster with `kubectl port-forward POD 8081`"
        )
    })?;
    let problem = one_line(truncated(body.trim_end(), 500));
    ensure!(status != StatusCode::BAD_REQUEST, problem);
    if status != StatusCode::OK {
        bail!("{server} answered {status}: {problem}");
    }
    match args.output {
        Format::Text => output::print(body.trim_end())?,
        Format::Json => {
            let explanation: serde_json::Value = serde_json::from_str(&body).context("the answer is not JSON")?;
            output::print_json(&explanation)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn ask(server: &Uri, query: &str) -> anyhow::Result<(StatusCode, String)> {
    let url = format!("{}/explain?{query}", server.to_string().trim_end_matches('/'));
    let client = Client::builder(TokioExecutor::new()).build_http::<Empty<bytes::Bytes>>();
    let (head, body) = client.get(url.parse()?).await?.into_parts();
    let body = Limited::new(body, LONGEST_ANSWER).collect().await.map_err(anyhow::Error::from_boxed)?;
    Ok((head.status, String::from_utf8_lossy(&body.to_bytes()).into_owned()))
}
