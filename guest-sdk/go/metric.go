package trimtab

import (
	"fmt"
	"math"
	"strconv"

	"trimtab.dev/sdk/internal/rawjson"
)

// A Counter only rises. Its name must end in _total. The host adds the labels controller, namespace and name, and
// drops a key's series when its object goes.
type Counter struct {
	Name, Help string
	Labels     []string
}

// A Gauge is like a [Counter], but holds a value. Its name must not end in _total.
type Gauge struct {
	Name, Help string
	Labels     []string
}

// A Metric is a [Counter] or a [Gauge], which [Setup.DeclareMetrics] declares.
type Metric interface{ declaration() string }

func (c Counter) declaration() string { return declaration("counter", c) }
func (g Gauge) declaration() string   { return declaration("gauge", Counter(g)) }

func declaration(metricType string, m Counter) string {
	return rawjson.Object("name", rawjson.Quote(m.Name), "type", rawjson.Quote(metricType),
		"help", rawjson.Quote(m.Help), "labels", rawjson.QuoteAll(m.Labels))
}

// Count adds to a counter when the plan gets here, unless the write before it was refused. So put it right after the
// write that it counts. It takes a value for each of the counter's labels, in their order.
func (p *Plan) Count(counter Counter, by float64, labelValues ...string) *Plan {
	return p.add("count", p.sample(counter, "by", by, labelValues))
}

// Gauge sets a gauge, whatever becomes of the plan's writes. The series ends with the first plan that leaves it out,
// unless that one asks for a retry.
func (p *Plan) Gauge(gauge Gauge, value float64, labelValues ...string) *Plan {
	return p.add("gauge", p.sample(Counter(gauge), "value", value, labelValues))
}

func (p *Plan) sample(m Counter, member string, number float64, labelValues []string) string {
	if len(labelValues) != len(m.Labels) {
		p.ok(fmt.Errorf("%s has the labels %v, and was given %d values", m.Name, m.Labels, len(labelValues)))
		return ""
	}
	if math.IsNaN(number) || math.IsInf(number, 0) {
		p.ok(fmt.Errorf("%s was given %v, which is not finite", m.Name, number))
		return ""
	}
	var labels rawjson.Builder
	for i, name := range m.Labels {
		labels.Add(name, rawjson.Quote(labelValues[i]))
	}
	text := strconv.FormatFloat(number, 'g', -1, 64)
	return rawjson.Object("name", rawjson.Quote(m.Name), "labels", labels.String(), member, text)
}
