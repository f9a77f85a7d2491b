// The policy of the conformance suite. A Widget's spec.do names the part of the SDK that its reconcile uses.
package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	trimtab "trimtab.dev/sdk"
)

// Widgets and Pods are typed, with types that lack fields, and the other kinds are not.
var (
	widgets     = trimtab.NewKind[Widget]("example.com/v1", "Widget")
	pods        = trimtab.NewKind[Pod]("v1", "Pod")
	configMaps  = trimtab.Untyped("v1", "ConfigMap")
	nodes       = trimtab.Untyped("v1", "Node")
	replicaSets = trimtab.Untyped("apps/v1", "ReplicaSet")
	secrets     = trimtab.Untyped("v1", "Secret")

	seen = trimtab.Counter{Name: "widget_seen_total", Help: "Reconciles of a Widget"}
	size = trimtab.Gauge{Name: "widget_size", Help: "The size of a part", Labels: []string{"part"}}
)

const restarts = "status.containerStatuses[].restartCount"

type Widget struct {
	trimtab.ObjectMeta `json:"metadata"`
	Spec               struct {
		Do       string          `json:"do"`
		Names    []string        `json:"names"`
		Labels   string          `json:"labels"`
		Payload  json.RawMessage `json:"payload"`
		Status   json.RawMessage `json:"status"`
		Guarded  bool            `json:"guarded"`
		Reason   string          `json:"reason"`
		Message  string          `json:"message"`
		Busy     bool            `json:"busy"`
		Fail     string          `json:"fail"`
		Outcomes []Outcome       `json:"outcomes"`
		Size     int64           `json:"size"`
		Legacy   json.RawMessage `json:"legacy"`
	} `json:"spec"`
}

type Pod struct {
	trimtab.ObjectMeta `json:"metadata"`
	Spec               struct {
		NodeName string `json:"nodeName"`
	} `json:"spec"`
}

type Policy struct {
	Greeting string `json:"greeting"`
	Limit    int64  `json:"limit"`
}

func init() { trimtab.Register(&Policy{}) }

func main() {}

func (p *Policy) Setup(s *trimtab.Setup) error {
	if s.For != widgets.GVK {
		return errors.New("`for` must be Widget")
	}
	if p.Limit < 1 {
		return errors.New("limit must be positive")
	}
	s.NeedWhole(widgets, configMaps)
	s.NeedVerbs(widgets, trimtab.VerbStatus, trimtab.VerbFinalizers)
	s.NeedFields(pods, "metadata.labels", "spec.nodeName", "status.conditions", restarts)
	s.NeedChanges(pods)
	s.NeedOwnerChains()
	s.NeedNothingElse()
	s.DeclareMetrics(seen, size)
	s.DeclareCRD(trimtab.CRD{
		Names: trimtab.CRDNames{ShortNames: []string{"gg"}},
		Versions: []trimtab.CRDVersion{{
			GVK:     trimtab.GVK{APIVersion: "example.com/v1", Kind: "Gadget"},
			Storage: true,
			Schema: json.RawMessage(`{"type": "object", "required": ["spec"], "properties": {
				"spec": {"type": "object", "required": ["colour"], "properties": {"colour": {"type": "string"}}}}}`),
		}},
	})
	return nil
}

func (p *Policy) Filter(_ *trimtab.Context, event trimtab.Event) (trimtab.Verdict, error) {
	for _, pod := range event.Objects() {
		if pod.Labels()["fail"] == "filter" {
			return trimtab.Verdict{}, errors.New("cannot filter")
		}
	}
	if event.IsUpdate() && !event.Changed("spec.nodeName") {
		return trimtab.Drop(fmt.Sprintf("%s: %s %s stayed", p.Greeting, event.Kind, event.Key)), nil
	}
	return trimtab.Keep("moved"), nil
}

func (p *Policy) Map(ctx *trimtab.Context, event trimtab.Event) ([]trimtab.Key, error) {
	var keys []trimtab.Key
	for _, object := range event.Objects() {
		pod, err := pods.Decode(ctx, object)
		if err != nil {
			return nil, err
		}
		if pod.Labels["fail"] == "keys" {
			return nil, errors.New("cannot map")
		}
		if name, found := pod.Labels["widget"]; found {
			keys = append(keys, event.Sibling(name))
		}
		widget, err := widgets.Ancestor(ctx, pod)
		if err != nil {
			return nil, err
		}
		if widget != nil {
			keys = append(keys, trimtab.KeyOf(widget))
		}
	}
	return keys, nil
}

func (p *Policy) Validate(ctx *trimtab.Context, req trimtab.Admission) (ruling trimtab.Ruling, _ error) {
	if req.Operation == trimtab.OperationDelete {
		groups, scopes := strings.Join(req.User.Groups, "+"), strings.Join(req.User.Extra["scopes"], "+")
		who := fmt.Sprintf("%s (%s; %s; %s)", req.User.Username, req.User.UID, groups, scopes)
		return trimtab.Deny(who + " may not delete " + req.OldObject.Name()), nil
	}
	widget, err := widgets.Decode(ctx, req.Object)
	if err != nil {
		return ruling, err
	}
	old, err := widgets.Decode(ctx, req.OldObject)
	if err != nil {
		return ruling, err
	}
	if widget.Spec.Size == 13 {
		return ruling, errors.New("cannot validate")
	}
	if widget.Spec.Size > p.Limit {
		ruling.Invalid("spec.size", fmt.Sprintf("must be at most %d", p.Limit))
	}
	if old != nil && widget.Spec.Size < old.Spec.Size {
		ruling.Invalid("spec.size", "must not shrink")
	}
	if req.DryRun {
		all, err := pods.List(ctx)
		if err != nil {
			return ruling, err
		}
		ruling.Warn(fmt.Sprintf("%s %s %s, beside %d Pods", req.Kind, req.Key, cmp.Or(req.Subresource, "itself"), len(all)))
	}
	return ruling, nil
}

func (p *Policy) Mutate(ctx *trimtab.Context, req trimtab.Admission) (mutation trimtab.Mutation, _ error) {
	widget, err := widgets.Decode(ctx, req.Object)
	if err != nil {
		return mutation, err
	}
	if widget.Spec.Size == 14 {
		return mutation, errors.New("cannot mutate")
	}
	if req.Object.Raw("spec.legacy") != nil {
		mutation.Warnings = []string{"spec.legacy is dropped"}
	}
	if widget.Annotations == nil {
		widget.Annotations = map[string]string{}
	}
	widget.Annotations["example.com/greeting"], widget.Spec.Legacy = p.Greeting, nil
	mutation.Object = widget
	return mutation, nil
}

func (p *Policy) Convert(_ *trimtab.Context, widget *trimtab.Object, apiVersion string) (any, error) {
	switch apiVersion {
	case "example.com/v1":
		return widget.Moved("spec.replicas", "spec.size"), nil
	case "example.com/v2":
		return widget.Moved("spec.size", "spec.replicas"), nil
	}
	return nil, errors.New("cannot convert to " + apiVersion)
}
