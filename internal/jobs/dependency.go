package jobs

import (
	"fmt"
	"strings"
)

// Condition is how a job must end for another to start.
type Condition string

// The conditions. An array succeeds if all its points do, and a job that is killed has failed.
const (
	OnSuccess Condition = "success"
	OnFailure Condition = "failure"
	OnEither  Condition = "either"
)

// Dependency holds a job back until another job, or a whole array, has ended.
type Dependency struct {
	Job ID `json:"job"`
	// On defaults to [OnSuccess].
	On Condition `json:"on,omitzero"`
}

// ParseDependency reads JOB or JOB:CONDITION.
func ParseDependency(text string) (Dependency, error) {
	job, on, hasCondition := strings.Cut(text, ":")
	id, err := ParseID(job)
	if err != nil {
		return Dependency{}, err
	}
	if hasCondition && on == "" {
		return Dependency{}, fmt.Errorf("expected success, failure or either after %q", text)
	}
	d := Dependency{Job: id, On: Condition(on)}
	return d, d.check()
}

func (d Dependency) check() error {
	switch d.On {
	case "", OnSuccess, OnFailure, OnEither:
		return nil
	default:
		return fmt.Errorf("expected success, failure or either, got %.40q", d.On)
	}
}

// IsMetBy reports whether the dependency holds once its job has ended in that state.
func (d Dependency) IsMetBy(end State) bool {
	switch d.On {
	case OnEither:
		return true
	case OnFailure:
		return end != Finished
	default:
		return end == Finished
	}
}

// String is like "job 12 has succeeded".
func (d Dependency) String() string {
	switch d.On {
	case OnEither:
		return fmt.Sprintf("job %d has ended", d.Job)
	case OnFailure:
		return fmt.Sprintf("job %d has failed", d.Job)
	default:
		return fmt.Sprintf("job %d has succeeded", d.Job)
	}
}
