package executor

import "github.com/hotbay/hotbay/internal/leaf/audit"

// In the simulation, a registry checks each report that it has derived in part against a full derivation.
func init() { audit.Enabled = true }
