//! What one policy call may ask of the host. `docs/limits.md` has the same figures.

use std::time::Duration;

pub const ACTIONS_PER_PLAN: usize = 10_000;
/// Kubernetes supports 150,000 Pods in a cluster.
pub const KEYS_PER_EVENT: usize = 200_000;
/// The API server's own limit on a request.
pub const BODY_BYTES: usize = 3 << 20;
/// Of a body, and of what a JSON Patch makes of an object. It is where serde_json stops.
pub const JSON_DEPTH: usize = 127;
/// What the `copy` operations of one JSON Patch may take once parsed.
pub const COPIED_BYTES_PER_PATCH: usize = 32 << 20;
/// What a plan's JSON Patches place and move, and the size of an object for each action on it after the first.
pub const EFFORT_BYTES_PER_PLAN: usize = 256 << 20;
/// All that one call returns.
pub const RESULT_BYTES: usize = 32 << 20;
pub const READS_PER_CALL: usize = 100_000;
pub const READ_BYTES_PER_CALL: usize = 256 << 20;
/// Each costs a request and a repeat of the call.
pub const UNCACHED_READS_PER_CALL: usize = 32;
pub const RANDOM_BYTES_PER_CALL: usize = 1 << 20;
/// Later lines are dropped.
pub const LOG_LINES_KEPT: usize = 100;
pub const LOG_LINES_PER_CALL: usize = 100_000;
pub const LOG_LINE_BYTES: usize = 4096;
/// A selector, a field path, or a key's namespace or name.
pub const TEXT_BYTES: usize = 16 << 10;
/// The document of a search.
pub const SEARCH_BYTES: usize = 1 << 20;
/// The parts of a filter, and the paths of an order or a sum. Each may cost a pass over every object.
pub const SEARCH_PARTS: usize = 64;
/// A page ends with the result that takes it past this.
pub const PAGE_BYTES: usize = 1 << 20;
/// One call is handed this many changes, or fewer once they fill a page.
pub const CHANGES_PER_CALL: usize = 1_000;
/// For all keys of a controller. Kubernetes supports 150,000 Pods in a cluster.
pub const CHANGES_KEPT: usize = 200_000;
/// The warnings of one reply, and the causes of one denial.
pub const REMARKS_PER_REVIEW: usize = 100;
pub const PATH_DEPTH: usize = 64;
pub const SHORTEST_TIMER: Duration = Duration::from_millis(100);
pub const LONGEST_TIMER: Duration = Duration::from_secs(10 * 366 * 24 * 3600);
pub const HTTP_CALLS_PER_KEY: usize = 1_000;
pub const HTTP_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
/// The body of a request, and of a response.
pub const HTTP_BODY_BYTES: usize = 1 << 20;
pub const HTTP_HEADERS: usize = 100;
/// A request's path and headers, and a response's headers.
pub const HTTP_HEAD_BYTES: usize = 64 << 10;
/// The responses that the host keeps for one key.
pub const HTTP_KEPT_BYTES_PER_KEY: usize = 64 << 20;
/// Of a command's standard output, and of its standard error.
pub const EXEC_OUTPUT_BYTES: usize = 1 << 20;
/// They travel in a URL, where escaping can make them three times as long.
pub const EXEC_COMMAND_BYTES: usize = 16 << 10;
pub const EXEC_ARGUMENTS: usize = 256;
pub const METRICS_PER_POLICY: usize = 64;
pub const LABELS_PER_METRIC: usize = 8;
/// A metric's name or help, and a label's name or value.
pub const METRIC_TEXT_BYTES: usize = 256;
pub const SHARDS: usize = 256;
pub const SERIES_PER_KEY: usize = 1_000;
pub const SERIES_PER_CONTROLLER: usize = 20_000;
