package jobs

import (
	"time"
)

// WebLink is the answer to POST /v1/web/links. It logs one browser in as the caller.
type WebLink struct {
	URL     string    `json:"url"`
	Expires time.Time `json:"expires"`
}
