package trimtab

import (
	"math"
	"strconv"
	"time"
)

type writeOptions struct {
	controller                                              *controlledBy
	subresource, manager, format, propagation, graceSeconds string
	withoutForce, ifUnchanged                               bool
}

// An ApplyOption is [ControlledBy], [FieldManager], [WithoutForce] or [OnStatus].
type ApplyOption interface{ toApply(*writeOptions) }

// A CreateOption is [ControlledBy].
type CreateOption interface{ toCreate(*writeOptions) }

// A PatchOption is [JSONPatch], [StrategicMergePatch], [OnStatus], [OnScale] or [IfUnchanged].
type PatchOption interface{ toPatch(*writeOptions) }

// A DeleteOption is [Foreground], [Orphan], [GracePeriod] or [IfUnchanged].
type DeleteOption interface{ toDelete(*writeOptions) }

// A StatusOption is [IfUnchanged].
type StatusOption interface{ toStatus(*writeOptions) }

// An OwnerOption serves both an apply and a creation.
type OwnerOption interface {
	ApplyOption
	CreateOption
}

// ControlledBy makes owner the object's controller, and gives the object owner's namespace if it has none. If owner is
// terminating the action is left out, or a foreground deletion would never end.
func ControlledBy(owner any) OwnerOption { return &controlledBy{owner} }

type controlledBy struct{ owner any }

func (c *controlledBy) toApply(o *writeOptions)  { o.controller = c }
func (c *controlledBy) toCreate(o *writeOptions) { o.controller = c }

// A FieldManager tells apart several keys that apply to one object, which would otherwise erase each other's fields.
// The host puts the controller's name before it.
type FieldManager string

func (name FieldManager) toApply(o *writeOptions) { o.manager = string(name) }

// A GracePeriod replaces the object's own. It is rounded up to seconds.
type GracePeriod time.Duration

func (period GracePeriod) toDelete(o *writeOptions) {
	seconds := min(max(math.Ceil(time.Duration(period).Seconds()), 0), math.MaxUint32)
	o.graceSeconds = strconv.FormatInt(int64(seconds), 10)
}

const (
	// WithoutForce has an apply refused where another manager holds a field with another value.
	WithoutForce = withoutForce(true)
	// OnStatus writes to the status subresource.
	OnStatus = onStatus("status")
	// OnScale patches the scale subresource.
	OnScale = onScale("scale")
	// IfUnchanged has a write refused atomically, and planned anew, if the object changed since this call saw it.
	IfUnchanged = ifUnchanged(true)
	// JSONPatch says that the body is a list of operations.
	JSONPatch = patchFormat("json")
	// StrategicMergePatch is Kubernetes's own format, for built-in kinds.
	StrategicMergePatch = patchFormat("strategic")
	// Foreground deletes dependents first.
	Foreground = propagation("foreground")
	// Orphan leaves dependents.
	Orphan = propagation("orphan")
)

type (
	withoutForce bool
	onStatus     string
	onScale      string
	ifUnchanged  bool
	patchFormat  string
	propagation  string
)

func (v withoutForce) toApply(o *writeOptions) { o.withoutForce = bool(v) }
func (v onStatus) toApply(o *writeOptions)     { o.subresource = string(v) }
func (v onStatus) toPatch(o *writeOptions)     { o.subresource = string(v) }
func (v onScale) toPatch(o *writeOptions)      { o.subresource = string(v) }
func (v ifUnchanged) toPatch(o *writeOptions)  { o.ifUnchanged = bool(v) }
func (v ifUnchanged) toDelete(o *writeOptions) { o.ifUnchanged = bool(v) }
func (v ifUnchanged) toStatus(o *writeOptions) { o.ifUnchanged = bool(v) }
func (v patchFormat) toPatch(o *writeOptions)  { o.format = string(v) }
func (v propagation) toDelete(o *writeOptions) { o.propagation = string(v) }
