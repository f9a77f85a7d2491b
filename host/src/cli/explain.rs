//! `trimtab explain`. A standby names the leader, which is then asked instead. Under `shards`, a host
//! names the replicas that run the object's keys, and each of those is asked.

use std::path::PathBuf;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use http::{StatusCode, Uri};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde_json::{Map, Value};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::Command;
use tokio::time::timeout;

use super::output::{self, Format};
use crate::model::{Key, truncated};
use crate::observe::{Election, Informant, one_line};

const PATIENCE: Duration = Duration::from_secs(60);
/// An address inside a cluster is often silent from outside.
const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
const LEADER: &str = "the leader";
const LONGEST_ANSWER: usize = 256 << 20;

#[derive(clap::Args)]
pub struct ExplainArgs {
    /// The object, such as pod/web-0 or Pod shop/web-0; or a key, such as shop/web
    #[arg(value_name = "KIND/NAME", required = true, num_args = 1..=3)]
    object: Vec<String>,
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
    /// For `kubectl port-forward`, where another replica has the answer and cannot be asked directly
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context, for the same
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

struct Answer {
    status: StatusCode,
    /// `None` from a host without leader election, or of 0.1.0.
    election: Option<Election>,
    identity: Option<String>,
    informants: Vec<Informant>,
    body: String,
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
        ("object", args.object.join(" ").as_str()),
        ("namespace", args.namespace.as_deref().unwrap_or_default()),
        ("limit", &args.limit.to_string()),
        ("output", if args.output == Format::Json { "json" } else { "text" }),
    ])?;
    let (server, runtime) = (&args.server, tokio::runtime::Builder::new_current_thread().enable_all().build()?);
    let answer = runtime.block_on(ask(&server.to_string(), &query)).with_context(|| {
        format!(
            "no answer from {server}; give --server, or reach a host in a cluster with `kubectl port-forward POD 8081`"
        )
    })?;
    if !answer.informants.is_empty() {
        return runtime.block_on(ask_holders(&args, answer, &query));
    }
    let Some(election) = answer.election.as_ref().filter(|election| !election.leading) else {
        return print(&args, &answer);
    };
    match runtime.block_on(ask_other(&args, election, "is a standby", LEADER, &query)) {
        Ok(answer) => print(&args, &answer),
        Err(error) => {
            // What the standby knows of the object is still worth having.
            if answer.status == StatusCode::OK {
                print(&args, &answer)?;
            }
            Err(error)
        }
    }
}

fn print(args: &ExplainArgs, answer: &Answer) -> anyhow::Result<ExitCode> {
    ensure!(answer.status != StatusCode::BAD_REQUEST, gist(&answer.body));
    ensure!(answer.status == StatusCode::OK, "{} answered {}: {}", args.server, answer.status, gist(&answer.body));
    match args.output {
        Format::Text => output::print(answer.body.trim_end())?,
        Format::Json => {
            let json: Value = serde_json::from_str(&answer.body).context("the answer is not JSON")?;
            output::print_json(&json)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn gist(text: &str) -> String {
    one_line(truncated(text.trim(), 500))
}

async fn ask(server: &str, query: &str) -> anyhow::Result<Answer> {
    let url: Uri = format!("{}/explain?{query}", server.trim_end_matches('/')).parse()?;
    let mut connector = HttpConnector::new();
    connector.set_connect_timeout(Some(CONNECT_PATIENCE));
    let client = Client::builder(TokioExecutor::new()).build::<_, Empty<bytes::Bytes>>(connector);
    let exchange = async {
        let (head, body) = client.get(url).await?.into_parts();
        let body = Limited::new(body, LONGEST_ANSWER).collect().await.map_err(anyhow::Error::from_boxed)?;
        let election = Election::from_headers(&head.headers).context("its word on the leader cannot be read")?;
        let informants = Informant::from_headers(&head.headers).context("its word on the shards cannot be read")?;
        Ok(Answer {
            status: head.status,
            election,
            identity: Informant::author(&head.headers),
            informants,
            body: String::from_utf8_lossy(&body.to_bytes()).into_owned(),
        })
    };
    timeout(PATIENCE, exchange).await?
}

/// Prints what each replica knows that runs one of the object's keys.
async fn ask_holders(args: &ExplainArgs, first: Answer, query: &str) -> anyhow::Result<ExitCode> {
    let (mut answers, mut failure) = (Vec::new(), None);
    for Informant(replica) in first.informants.iter().filter(|Informant(replica)| !replica.leading) {
        match ask_other(args, replica, "does not run all keys concerned", "the replica", query).await {
            Ok(answer) => answers.push(answer),
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    if answers.is_empty() || first.informants.iter().any(|Informant(replica)| replica.leading) {
        answers.insert(0, first);
    }
    // One whose cache is behind may not know the name yet.
    if answers.iter().any(|answer| answer.status == StatusCode::OK) {
        answers.retain(|answer| answer.status == StatusCode::OK);
    }
    let mut bodies = Vec::from_iter(answers.iter().map(|answer| answer.body.trim_end()));
    bodies.dedup();
    let is_json = args.output == Format::Json && answers[0].status == StatusCode::OK;
    let body =
        if is_json { merged(&bodies).context("the answer is not JSON")?.to_string() } else { bodies.join("\n\n") };
    let code = print(args, &Answer { body, ..answers.swap_remove(0) })?;
    failure.map_or(Ok(code), Err)
}

/// One explanation, with each controller as the replicas that run it tell, and all their histories in order.
fn merged(bodies: &[&str]) -> serde_json::Result<Value> {
    let parts = bodies.iter().map(|body| serde_json::from_str::<Map<String, Value>>(body));
    let mut parts = parts.collect::<Result<Vec<_>, _>>()?;
    let all =
        |name: &str| Vec::from_iter(parts.iter().filter_map(|part| part.get(name)?.as_array()).flatten().cloned());
    let (mut history, mut controllers) = (all("history"), Vec::<Value>::new());
    history.sort_by_key(|item| item["time"].as_str().and_then(|time| time.parse::<jiff::Timestamp>().ok()));
    for status in all("controllers") {
        match controllers.iter_mut().find(|known| known["name"] == status["name"]) {
            None => controllers.push(status),
            Some(_) if status["here"] != true => {}
            Some(known) if known["here"] != true => *known = status,
            Some(known) => {
                let lines = status["next"].as_array().into_iter().flatten().cloned();
                known["next"].as_array_mut().into_iter().for_each(|next| next.extend(lines.clone()));
            }
        }
    }
    parts[0].extend([("history".to_owned(), history.into()), ("controllers".to_owned(), controllers.into())]);
    Ok(parts.swap_remove(0).into())
}

/// At its own address, and failing that through the kubeconfig.
async fn ask_other(
    args: &ExplainArgs,
    election: &Election,
    why: &str,
    who: &str,
    query: &str,
) -> anyhow::Result<Answer> {
    let server = &args.server;
    let Some(identity) = election.identity.as_deref().map(one_line) else {
        bail!("{server} is a standby, and knows of no leader; its /readyz may say why");
    };
    let mut tried = Vec::new();
    let mut attempt = |way: String, result: anyhow::Result<Answer>| {
        match result.and_then(|answer| from_wanted(answer, election, who)) {
            Ok(answer) => {
                output::note(format_args!("{server} {why}, so {who} {identity} was asked: {way}"));
                return Some(answer);
            }
            Err(error) => tried.push(format!("{way}: {}", one_line(&format!("{error:#}")))),
        }
        None
    };
    for authority in authorities(server, election) {
        let url = format!("http://{authority}");
        let result = ask(&url, query).await;
        if let Some(answer) = attempt(url, result) {
            return Ok(answer);
        }
    }
    if let Some((pod, command)) = election.likely_pod().zip(election.port_forward()) {
        if let Some(answer) = attempt(command, ask_forwarded(args, &pod, election.port(), query).await) {
            return Ok(answer);
        }
    } else {
        tried.push(format!("the Lease names no Pod, so no kubeconfig leads to it; ask on {who}'s machine"));
    }
    bail!("{server} {why}, and {who} {identity} could not be asked:\n  {}", tried.join("\n  "))
}

fn authorities(server: &Uri, election: &Election) -> Vec<String> {
    // Outside a cluster the two may share a machine, and the leader may answer only under that machine's own name.
    let is_everywhere = election.pod.is_none() && election.address.is_some_and(|address| address.ip().is_unspecified());
    let beside = server.host().filter(|_| is_everywhere && server.port_u16() != Some(election.port()));
    beside.map(|host| format!("{host}:{}", election.port())).into_iter().chain(election.authority()).collect()
}

/// An address means another host on another machine, and so does a Pod's name in another cluster.
fn from_wanted(answer: Answer, wanted: &Election, who: &str) -> anyhow::Result<Answer> {
    let is_answer = matches!(answer.status, StatusCode::OK | StatusCode::BAD_REQUEST);
    ensure!(is_answer, "it answered {}: {}", answer.status, gist(&answer.body));
    let is_leader = match &answer.election {
        Some(theirs) => theirs.leading && theirs.identity == wanted.identity,
        // A leader of 0.1.0 says nothing of itself, here or in the Lease.
        None => wanted.address.is_none(),
    };
    ensure!(is_leader || who != LEADER && answer.identity == wanted.identity, "the host that answered is not {who}");
    Ok(answer)
}

/// The API server's proxy would not do: only a forwarded port makes this a loopback peer of the leader.
async fn ask_forwarded(args: &ExplainArgs, pod: &Key, port: u16, query: &str) -> anyhow::Result<Answer> {
    let mut command = Command::new("kubectl");
    command.args(["port-forward", "--address=127.0.0.1"]);
    command.args(pod.namespace().map(|namespace| format!("--namespace={namespace}")));
    command.args([format!("pod/{}", pod.name()), format!(":{port}")]);
    if let Some(file) = &args.kubeconfig {
        command.arg("--kubeconfig").arg(file);
    }
    command.args(args.context.iter().map(|context| format!("--context={context}")));
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut kubectl = command.spawn().map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound => anyhow!("kubectl is not on PATH"),
        _ => anyhow!("cannot run kubectl: {error}"),
    })?;
    let (stdout, mut stderr) = kubectl.stdout.take().zip(kubectl.stderr.take()).context("kubectl has no pipes")?;
    let (mut lines, mut complaints) = (BufReader::new(stdout).lines(), Vec::new());
    let exchange = async {
        while let Some(line) = timeout(PATIENCE, lines.next_line()).await.context("kubectl opened no port")?? {
            let local = line.strip_prefix("Forwarding from 127.0.0.1:").and_then(|rest| rest.split(' ').next());
            if let Some(local) = local {
                return ask(&format!("http://127.0.0.1:{local}"), query).await;
            }
        }
        bail!("kubectl ended")
    };
    let result = exchange.await;
    // It may have ended already.
    _ = kubectl.kill().await;
    let Err(error) = result else { return result };
    // A credential plugin may outlive it and hold the pipe. What was read until then is kept.
    _ = timeout(Duration::from_secs(1), stderr.read_to_end(&mut complaints)).await;
    match String::from_utf8_lossy(&complaints).lines().rfind(|line| !line.trim().is_empty()) {
        Some(last) => bail!("{error:#}: {}", gist(last)),
        None => Err(error),
    }
}
