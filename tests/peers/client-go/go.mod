module trimtab.dev/peers/client-go

// Only for the language version: the libraries come from Debian, through GOPATH.
go 1.26
