//! `trimtab rbac`.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;

use super::output;
use crate::manifest::load;
use crate::manifest::{self, rbac};

#[derive(clap::Args)]
pub struct RbacArgs {
    /// Directories of manifests, single files, or packages as oci://…; their modules are not read
    #[arg(required = true, value_name = "DIR")]
    dirs: Vec<PathBuf>,
    /// The name of the roles and bindings
    #[arg(long, default_value = "trimtab", value_parser = name)]
    name: String,
    /// The account that the host runs as
    #[arg(long, default_value = "default:trimtab", value_name = "NAMESPACE:NAME", value_parser = manifest::service_account)]
    service_account: rbac::Account,
    /// Add what leader election needs
    #[arg(long)]
    leader_elect: bool,
    /// Where the Lease is [default: the service account's namespace]
    #[arg(long, requires = "leader_elect", value_name = "NAMESPACE", value_parser = name)]
    leader_election_namespace: Option<String>,
    /// Confine the rights to the Lease of this name, unless a controller has `shards`
    #[arg(long, requires = "leader_elect", value_name = "NAME", value_parser = name)]
    leader_election_id: Option<String>,
    /// Add what `shards` needs even if no manifest has it, as for Controller resources
    #[arg(long, requires = "leader_elect")]
    shards: bool,
    /// Let the host report broken controllers as Events in its own namespace
    #[arg(long)]
    host_events: bool,
    /// Custom kinds that have no namespace, as Kind or Kind.group; it matters only where `namespaces` is set
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    cluster_scoped: Vec<String>,
    /// Let controllers with `namespaces` and `finalizers` finish in a deleted namespace, whose Roles are gone: grant
    /// all their rights but `create` in the whole cluster
    #[arg(long)]
    outlive_namespaces: bool,
    /// Add what admission and conversion need, with the empty webhook configurations and Secret that the host fills
    #[arg(long)]
    webhooks: bool,
    /// As for `trimtab run`
    #[arg(long, default_value = "trimtab", requires = "webhooks", value_name = "NAME", value_parser = name)]
    webhook_name: String,
    /// As for `trimtab run`
    #[arg(long, requires = "webhooks", value_name = "NAME", value_parser = name)]
    webhook_secret: Option<String>,
    /// Only the rights of the accounts that the controllers name, and none for the host: for Controller resources
    #[arg(long, conflicts_with_all = ["service_account", "leader_elect", "host_events", "webhooks"])]
    accounts_only: bool,
    /// The form of the result
    #[arg(short, long, default_value = "yaml", value_name = "FORMAT", value_parser = ["yaml", "json"])]
    output: String,
    #[command(flatten)]
    packages: load::PackageOptions,
}

fn name(text: &str) -> anyhow::Result<String> {
    let is_valid = text.split(':').all(manifest::is_dns_name);
    anyhow::ensure!(is_valid, "expected lower-case letters, digits, and inner dashes and dots");
    Ok(text.to_owned())
}

pub fn run(args: RbacArgs) -> anyhow::Result<ExitCode> {
    let manifests = match load::manifests(&args.dirs, &load::LoadOptions::from(args.packages).registries()?) {
        Ok(manifests) => manifests,
        Err(problems) => {
            for problem in problems {
                output::note(format_args!("error: {problem}"));
            }
            return Ok(ExitCode::FAILURE);
        }
    };
    let home = args.leader_election_namespace.unwrap_or_else(|| args.service_account.0.clone());
    let settings = rbac::RbacSettings {
        name: args.name,
        account: args.service_account,
        lease: if args.leader_elect { Some((home, args.leader_election_id)) } else { None },
        shards: args.shards,
        host_events: args.host_events,
        cluster_scoped: args.cluster_scoped,
        outlive_namespaces: args.outlive_namespaces,
        webhooks: args
            .webhooks
            .then_some(rbac::WebhookSettings { name: args.webhook_name, secret: args.webhook_secret }),
    };
    for manifest in &manifests {
        if manifest.has_webhooks() && !args.webhooks {
            let advice = "its webhooks need the rights of --webhooks, or of the chart's `webhooks`";
            output::note(format_args!("warning: controller {}: {advice}", manifest.name));
        }
        let stranded = rbac::stranded_kinds(manifest, &settings.cluster_scoped);
        if !stranded.is_empty() && !settings.outlive_namespaces && !manifest.accepts_stranding() {
            output::note(format_args!("warning: controller {}: {}", manifest.name, rbac::stranding_warning(&stranded)));
        }
    }
    let mut objects = rbac::objects(&manifests, &settings);
    if args.accounts_only {
        if let Some(manifest) = manifests.iter().find(|manifest| manifest.service_account.is_none()) {
            anyhow::bail!("controller {} has no `serviceAccount`", manifest.name);
        }
        objects.retain(|object| object["metadata"]["name"] != *settings.name);
    }
    if args.output == "json" {
        output::print_json(&json!({"apiVersion": "v1", "kind": "List", "items": objects}))?;
    } else {
        output::print(serde_saphyr::to_string_multiple(&objects)?.trim_end())?;
    }
    Ok(ExitCode::SUCCESS)
}
