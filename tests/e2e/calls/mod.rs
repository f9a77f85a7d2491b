//! HTTP calls and secondary controllers, against loopback servers.
