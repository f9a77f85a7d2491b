module example.com/conformance

go 1.24

require trimtab.dev/sdk v0.0.0

replace trimtab.dev/sdk => ../../../guest-sdk/go
