//! Version 1 of the interface. Its generated types go no further than this module.

mod bindings;
pub mod dispatch;
mod exports;
mod functions;
mod imports;
mod names;
mod parser;
mod results;
mod reviews;
mod shown;
mod views;

pub use exports::{INTERFACE, PACKAGE, configure_export, dispatch_export, role_export};
pub use functions::Functions;
pub use imports::add_to_linker;
pub use names::{oversized, short};
pub use parser::{Parser, charge_actions, clipped, count_actions, numbered};
pub use results::{keys, plan, verdict};
pub use reviews::{RequestView, conversion, mutation, ruling};
pub use views::{EventView, Fallible, KeyView};
