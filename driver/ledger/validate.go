package ledger

import "errors"

// Validate has an entry count as corrupt if it does not say whose it is.
func (e Entry) Validate() error {
	if e.Attempt.ID == "" {
		return errors.New("it names no task")
	}
	return nil
}
