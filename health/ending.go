package health

// TaskRejected is a start that was refused for its configuration.
type TaskRejected struct {
	Attempt Attempt
	Reason  string
}

func (e TaskRejected) apply(s *step) {}
