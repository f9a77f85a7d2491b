package trimtab

import (
	"context"
	"log/slog"
	"os"
	"strconv"
	"strings"

	"trimtab.dev/sdk/internal/rawjson"
)

// This also takes over package log.
func init() { slog.SetDefault(slog.New(logHandler{})) }

// A logHandler sends the message, and then the attributes as key=value. The host adds the time and the level.
type logHandler struct {
	// group is empty, or ends in a dot.
	group      string
	attributes string
}

func (logHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h logHandler) WithAttrs(attributes []slog.Attr) slog.Handler {
	for _, attribute := range attributes {
		h.attributes += formatAttribute(h.group, attribute)
	}
	return h
}

func (h logHandler) WithGroup(name string) slog.Handler {
	h.group += name + "."
	return h
}

func (h logHandler) Handle(_ context.Context, record slog.Record) (err error) {
	line := record.Message + h.attributes
	for attribute := range record.Attrs {
		line += formatAttribute(h.group, attribute)
	}
	if isCalled {
		_, err = ask("log", levelDocument(record.Level), rawjson.Quote(line))
	} else {
		_, err = os.Stderr.WriteString(line + "\n")
	}
	return err
}

func formatAttribute(group string, attribute slog.Attr) (text string) {
	value := attribute.Value.Resolve()
	if value.Kind() != slog.KindGroup {
		if attribute.Key == "" && value.Any() == nil {
			return ""
		}
		return " " + word(group+attribute.Key) + "=" + word(value.String())
	}
	if attribute.Key != "" {
		group += attribute.Key + "."
	}
	for _, member := range value.Group() {
		text += formatAttribute(group, member)
	}
	return text
}

// word quotes text that could pass for more attributes.
func word(text string) string {
	if text == "" || strings.ContainsFunc(text, func(c rune) bool { return c <= ' ' || c == '=' || c == '"' }) {
		return strconv.Quote(text)
	}
	return text
}

func levelDocument(level slog.Level) string {
	switch {
	case level >= slog.LevelError:
		return `"error"`
	case level >= slog.LevelWarn:
		return `"warn"`
	case level >= slog.LevelInfo:
		return `"info"`
	}
	return `"debug"`
}
