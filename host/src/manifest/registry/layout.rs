//! A package and a lone module as OCI manifests. `docs/packages.md` describes both.
//!
//! What is written depends on the files' paths and content alone, and must never change: it decides the digest.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use wit_component::DecodedWasm;

use super::artifact::{ArtifactError, Files, Part, check_files, check_sizes};
use super::reference::{digest_of, is_digest, is_file_name};

pub(super) const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const PACKAGE: &str = "application/vnd.trimtab.package.v1";
const ANY_PACKAGE: &str = "application/vnd.trimtab.package.";
const EMPTY: &str = "application/vnd.oci.empty.v1+json";
const WASM: &str = "application/wasm";
/// https://tag-runtime.cncf.io/wgs/wasm/deliverables/wasm-oci-artifact/
const WASM_CONFIG: &str = "application/vnd.wasm.config.v0+json";
const TITLE: &str = "org.opencontainers.image.title";

/// Also an index, which has only `manifests`.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct OciManifest {
    schema_version: u32,
    media_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    artifact_type: Option<String>,
    config: Option<Descriptor>,
    pub layers: Vec<Descriptor>,
    #[serde(skip_serializing)]
    pub manifests: Option<Vec<Descriptor>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Descriptor {
    pub media_type: String,
    pub digest: String,
    pub size: u64,
    #[serde(default, skip_serializing)]
    pub artifact_type: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

impl Descriptor {
    fn of(media_type: &str, content: &[u8], title: Option<&str>) -> Self {
        let annotations = title.map(|title| (TITLE.to_owned(), title.to_owned())).into_iter().collect();
        let (media_type, size) = (media_type.to_owned(), content.len() as u64);
        Self { media_type, digest: digest_of(content), size, artifact_type: None, annotations }
    }

    fn title(&self) -> &str {
        self.annotations.get(TITLE).map_or("", String::as_str)
    }
}

impl OciManifest {
    /// Each digest in the result is safe in a URL.
    pub fn parse(content: &[u8]) -> Result<Self, ArtifactError> {
        let manifest: Self = serde_json::from_slice(content).map_err(|_| ArtifactError::Malformed)?;
        let has_digests =
            manifest.layers.iter().chain(manifest.manifests.iter().flatten()).all(|part| is_digest(&part.digest));
        if manifest.schema_version == 2 && has_digests { Ok(manifest) } else { Err(ArtifactError::Malformed) }
    }
}

/// The files to fetch, all within the limits.
pub(super) struct Layout {
    pub is_package: bool,
    pub files: Vec<(String, Descriptor)>,
}

impl Layout {
    pub fn parse(manifest: &[u8], most_bytes: u64) -> Result<Self, ArtifactError> {
        let OciManifest { media_type, artifact_type, config, layers, .. } = OciManifest::parse(manifest)?;
        let kind = artifact_type.or(config.map(|config| config.media_type)).unwrap_or(media_type);
        let kind = String::from_iter(kind.chars().take(200));
        let mut files = match &layers[..] {
            _ if kind == PACKAGE => {
                Vec::from_iter(layers.iter().map(|layer| (layer.title().to_owned(), layer.clone())))
            }
            _ if kind.starts_with(ANY_PACKAGE) => return Err(ArtifactError::Newer(kind)),
            [layer] if layer.media_type == WASM => vec![(module_name(layer.title()).to_owned(), layer.clone())],
            _ => return Err(ArtifactError::Foreign(kind)),
        };
        check_sizes(files.iter().map(|(path, layer)| (path.as_str(), layer.size)), most_bytes)?;
        files.retain(|(path, _)| Part::of(path) != Part::Other);
        Ok(Self { is_package: kind == PACKAGE, files })
    }
}

/// The layout of a lone module asks for no title.
fn module_name(title: &str) -> &str {
    if is_file_name(title) && Part::of(title) == Part::Module { title } else { "module.wasm" }
}

/// An artifact that is ready to be pushed.
pub struct Upload {
    pub(super) manifest: Bytes,
    pub(super) blobs: Vec<Bytes>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WasmConfig {
    created: &'static str,
    architecture: &'static str,
    os: &'static str,
    layer_digests: [String; 1],
    #[serde(skip_serializing_if = "Option::is_none")]
    component: Option<World>,
}

#[derive(Serialize)]
struct World {
    exports: Vec<String>,
    imports: Vec<String>,
}

impl Upload {
    pub fn package(files: &Files) -> Result<Self, ArtifactError> {
        check_files(files)?;
        Ok(Self::new(Some(PACKAGE), (EMPTY, Bytes::from_static(b"{}")), files))
    }

    pub fn module(name: &str, module: Bytes) -> anyhow::Result<Self> {
        let component = if wasmparser::Parser::is_component(&module) { Some(world_of(&module)?) } else { None };
        let config = WasmConfig {
            created: "1970-01-01T00:00:00Z",
            architecture: "wasm",
            // The layout has no word for a core module without WASI.
            os: if component.is_some() { "wasip2" } else { "wasip1" },
            layer_digests: [digest_of(&module)],
            component,
        };
        let files = Files::from([(module_name(name).to_owned(), module)]);
        check_files(&files)?;
        Ok(Self::new(None, (WASM_CONFIG, serde_json::to_vec(&config)?.into()), &files))
    }

    fn new(artifact_type: Option<&str>, (config_type, config): (&str, Bytes), files: &Files) -> Self {
        let layer = |(path, content): (&String, &Bytes)| {
            let media_type = match Part::of(path) {
                Part::Module => WASM,
                Part::Yaml => "application/yaml",
                Part::Json => "application/json",
                Part::Other => "application/octet-stream",
            };
            Descriptor::of(media_type, content, Some(path))
        };
        let manifest = OciManifest {
            schema_version: 2,
            media_type: MANIFEST.to_owned(),
            artifact_type: artifact_type.map(str::to_owned),
            config: Some(Descriptor::of(config_type, &config, None)),
            layers: files.iter().map(layer).collect(),
            manifests: None,
        };
        let manifest = serde_json::to_vec(&manifest).expect("it has only strings and numbers").into();
        Self { manifest, blobs: files.values().cloned().chain([config]).collect() }
    }
}

fn world_of(component: &[u8]) -> anyhow::Result<World> {
    let DecodedWasm::Component(resolve, world) = wit_component::decode(component)? else {
        anyhow::bail!("it is a WIT package, not a component");
    };
    let world = &resolve.worlds[world];
    Ok(World {
        exports: world.exports.keys().map(|key| resolve.name_world_key(key)).collect(),
        imports: world.imports.keys().map(|key| resolve.name_world_key(key)).collect(),
    })
}
