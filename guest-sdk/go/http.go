package trimtab

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"trimtab.dev/sdk/internal/rawjson"
)

// A Peer is whom a request goes to. The manifest's `calls` must grant it.
type Peer struct {
	form, origin string
	key          Key
	port         int
}

// PodPeer is a port of a Pod that this call read. The request is cancelled if the Pod goes.
func PodPeer(pod Key, port int) Peer { return Peer{form: "pod", key: pod, port: port} }

// ServicePeer is a port of a Service.
func ServicePeer(service Key, port int) Peer { return Peer{form: "service", key: service, port: port} }

// OriginPeer is a scheme, host and port, such as "https://dns.example.org".
func OriginPeer(origin string) Peer { return Peer{origin: origin} }

func (p Peer) String() string {
	if p.form == "" {
		return p.origin
	}
	return p.form + " " + p.key.String() + ":" + strconv.Itoa(p.port)
}

func (p Peer) document() string {
	if p.form == "" {
		return rawjson.Object("origin", rawjson.Quote(p.origin))
	}
	return rawjson.Object(p.form, rawjson.Object("key", p.key.document(), "port", strconv.Itoa(p.port)))
}

// TLS says how a request uses TLS. The zero value trusts the system's roots.
type TLS struct {
	// CA has the only certificates to trust, as PEM.
	CA string
	// Certificate and PrivateKey are the client's, as PEM.
	Certificate, PrivateKey string
	// ServerName is expected in place of the peer's.
	ServerName string
}

// String leaves out the key.
func (t TLS) String() string { return "TLS to " + cmp.Or(t.ServerName, "the peer") }

// An HTTPRequest is what the host sends for a policy.
type HTTPRequest struct {
	Peer Peer
	// TLS is nil for plain HTTP, and is not needed for an https origin.
	TLS *TLS
	// Method is GET by default.
	Method string
	// Path runs from the first slash, with any query. Put a user's text in it only through [Escape].
	Path   string
	Header map[string][]string
	Body   []byte
	// Timeout is 30 seconds by default, and at most a day.
	Timeout time.Duration
}

// String shows only the method, the path without its query, and the peer: the rest can hold credentials.
func (r HTTPRequest) String() string {
	path, _, _ := strings.Cut(r.Path, "?")
	return cmp.Or(r.Method, "GET") + " " + path + " to " + r.Peer.String()
}

// Escape percent-encodes text for one segment of a path, or for a name or value in a query. Unlike url.PathEscape, it
// also encodes "..", "&" and "=".
func Escape(text string) string {
	var escaped strings.Builder
	isOnlyDots := strings.Trim(text, ".") == ""
	for i := range len(text) {
		if hasOnly(text[i:i+1], "-_~.") && !isOnlyDots {
			escaped.WriteByte(text[i])
		} else {
			fmt.Fprintf(&escaped, "%%%02X", text[i])
		}
	}
	return escaped.String()
}

func (r HTTPRequest) document() string {
	var request rawjson.Builder
	request.Add("peer", r.Peer.document())
	if r.TLS != nil {
		var tls rawjson.Builder
		tls.AddText("ca", r.TLS.CA)
		if r.TLS.Certificate != "" || r.TLS.PrivateKey != "" {
			tls.AddText("identity", r.TLS.Certificate+"\n"+r.TLS.PrivateKey)
		}
		tls.AddText("serverName", r.TLS.ServerName)
		request.Add("tls", tls.String())
	}
	request.AddText("method", cmp.Or(r.Method, "GET"))
	request.Add("path", rawjson.Quote(r.Path))
	// In a steady order, or the host would take a pending request for a new one.
	var headers []string
	for _, name := range slices.Sorted(maps.Keys(r.Header)) {
		for _, value := range r.Header[name] {
			headers = append(headers, rawjson.QuoteAll([]string{name, value}))
		}
	}
	request.Add("headers", rawjson.List(headers...))
	if utf8.Valid(r.Body) {
		request.AddText("body", string(r.Body))
	} else {
		request.Add("body", `{"base64":"`+base64.StdEncoding.EncodeToString(r.Body)+`"}`)
	}
	request.Add("timeoutMs", timeoutMs(r.Timeout))
	return request.String()
}

func timeoutMs(timeout time.Duration) string {
	return milliseconds(min(cmp.Or(timeout, 30*time.Second), math.MaxUint32*time.Millisecond))
}

// An HTTPResponse is a peer's answer.
type HTTPResponse struct {
	StatusCode int
	// Header has its names in lower case.
	Header map[string][]string
	Body   []byte
}

// IsSuccess reports whether there is a response, and its status is 2xx.
func (r *HTTPResponse) IsSuccess() bool { return r != nil && r.StatusCode/100 == 2 }

func readResponse(document string) *HTTPResponse {
	header := map[string][]string{}
	for items := rawjson.Items(rawjson.At(document, "headers")); items.Next(); {
		pair := rawjson.Texts(items.Value)
		name := strings.ToLower(pair[0])
		header[name] = append(header[name], pair[1])
	}
	return &HTTPResponse{int(rawjson.Int(document, "status")), header, readBody(rawjson.At(document, "body"))}
}

func readBody(document string) []byte {
	if !rawjson.IsObject(document) {
		return []byte(rawjson.Unquote(document))
	}
	body, err := base64.StdEncoding.DecodeString(rawjson.Text(document, "base64"))
	if err != nil {
		panic(fmt.Errorf("a body from the host: %w", err))
	}
	return body
}
