package trimtab

import "errors"

// ErrNotFound is in the chain of the error of [Kind.Get] for an object that does not exist.
var ErrNotFound = errors.New("does not exist")

// IsNotFound reports whether err says that an object does not exist.
func IsNotFound(err error) bool { return errors.Is(err, ErrNotFound) }

// IgnoreNotFound returns nil for an error that [IsNotFound], and any other as it is.
func IgnoreNotFound(err error) error {
	if IsNotFound(err) {
		return nil
	}
	return err
}

// notFoundError is common, so its text is made only when it is wanted.
type notFoundError struct{ target Target }

func (e notFoundError) Error() string { return e.target.String() + " " + ErrNotFound.Error() }
func (e notFoundError) Unwrap() error { return ErrNotFound }

type terminalError struct{ error }

func (e terminalError) Unwrap() error { return e.error }

// TerminalError marks a failure that only a change can mend. A reconciler that returns it, wrapped or not, is not
// tried again until then. It returns nil for nil.
func TerminalError(err error) error {
	if err == nil {
		return nil
	}
	return terminalError{err}
}

// IsTerminal reports whether err came from [TerminalError].
func IsTerminal(err error) bool { return errors.As(err, new(terminalError)) }
