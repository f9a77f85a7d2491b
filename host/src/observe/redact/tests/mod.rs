mod secrets;
mod sinks;
