package mesos

// HealthCheckType says how a task is checked.
type HealthCheckType string

// The kinds of health check.
const (
	HealthCheckCommand HealthCheckType = "COMMAND"
	HealthCheckHTTP    HealthCheckType = "HTTP"
	HealthCheckTCP     HealthCheckType = "TCP"
)

// HealthCheck describes a check that the executor carries out. A nil field
// stands for Mesos' default.
type HealthCheck struct {
	Type                HealthCheckType `json:"type,omitzero"`
	DelaySeconds        *float64        `json:"delay_seconds,omitzero"`
	IntervalSeconds     *float64        `json:"interval_seconds,omitzero"`
	TimeoutSeconds      *float64        `json:"timeout_seconds,omitzero"`
	GracePeriodSeconds  *float64        `json:"grace_period_seconds,omitzero"`
	ConsecutiveFailures *uint32         `json:"consecutive_failures,omitzero"`
	Command             *CommandInfo    `json:"command,omitzero"`
	HTTP                *HTTPCheckInfo  `json:"http,omitzero"`
	TCP                 *TCPCheckInfo   `json:"tcp,omitzero"`
}

// Protocol is the version of IP that a check uses. The default is IPv4.
type Protocol string

// The versions of IP.
const (
	IPv4 Protocol = "IPv4"
	IPv6 Protocol = "IPv6"
)

// HTTPCheckInfo describes a GET to a port on loopback.
type HTTPCheckInfo struct {
	Protocol Protocol `json:"protocol,omitzero"`
	Scheme   string   `json:"scheme,omitzero"`
	Port     uint32   `json:"port"`
	Path     string   `json:"path,omitzero"`
	// Statuses are those that count as healthy. The default is 200 to 399.
	Statuses []int `json:"statuses,omitempty"`
}

// TCPCheckInfo describes a connection to a port on loopback.
type TCPCheckInfo struct {
	Protocol Protocol `json:"protocol,omitzero"`
	Port     uint32   `json:"port"`
}
