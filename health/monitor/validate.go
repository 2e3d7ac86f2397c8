package monitor

import "fmt"

// Validate has a stored node count as corrupt if a GPU might come back clean, or
// the rules could not go on from it.
func (n Node) Validate() error {
	for _, device := range n.Inventory.Devices {
		if n.Health.GPUs[device.ID] == nil {
			return fmt.Errorf("GPU %q has no record", device.ID)
		}
	}
	return n.Health.Validate()
}

// Validate passes any view. It comes from a live monitor, which may not have
// taken its first step.
func (View) Validate() error { return nil }
