package api

// MaxDevices is the most devices in an [Inventory], on a host, or in a [Request].
const MaxDevices = 10_000

const (
	maxMessageSize = MaxSpecSize
	// maxNames is for each of the host's resources, attributes and variables.
	maxNames       = 1000
	maxRanges      = 10_000
	maxRequests    = 256
	maxConstraints = 64
	maxPreferences = 8
	// maxCompared is how many devices have their links weighed for one request.
	maxCompared = 512
	// maxAmount leaves room for three decimals in the 63 bits that Mesos counts in.
	maxAmount = 1e15
)
