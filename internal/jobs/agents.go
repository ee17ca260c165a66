package jobs

import "github.com/hotbay/hotbay/api"

// Cluster is the answer to GET /v1/agents.
type Cluster struct {
	Agents []Agent `json:"agents"`
}

// Agent is one agent, as of its latest report.
type Agent struct {
	ID       string `json:"id"`
	Hostname string `json:"hostname"`
	// Unavailable, if set, is why it takes no job now.
	Unavailable string `json:"unavailable,omitzero"`
	// Features are those of its executor.
	Features []api.Feature `json:"features,omitempty"`
	// Resources is the most that jobs could have there.
	Resources    map[string]float64 `json:"resources,omitempty"`
	Attributes   map[string]string  `json:"attributes"`
	Devices      []api.Device       `json:"devices"`
	Missing      []api.Device       `json:"missing,omitempty"`
	Problems     []api.Problem      `json:"problems,omitempty"`
	Reservations []api.Reservation  `json:"reservations,omitempty"`
	Borrowers    []api.Borrower     `json:"borrowers,omitempty"`
	Reclaims     []api.Reclaim      `json:"reclaims,omitempty"`
	Slurm        *api.SlurmLoad     `json:"slurm,omitzero"`
}
