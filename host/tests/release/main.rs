//! What was written against a release keeps working. README.md says what is covered, and how a release joins.
//!
//! Each check returns the breaks that it finds. One test asks for none, and another plants one.

mod chart;
mod command_line;
mod frozen;
mod interface;
mod policies;
