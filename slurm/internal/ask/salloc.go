package ask

import "strconv"

var (
	grantedLine = pattern(`Granted job allocation (\d+)`)
	passing     = pattern(`(?i)are busy|immediate|not available \(down|temporarily|time limit for|timed out|revoked|MaxSubmit|for other job`)
)

// GrantedJob returns the job that salloc names on its stderr, or 0.
func GrantedJob(stderr string) (id int64) {
	if parts := grantedLine().FindStringSubmatch(stderr); parts != nil {
		id, _ = strconv.ParseInt(parts[1], 10, 64)
	}
	return id
}

// IsPassing reports whether time will mend a refusal of salloc.
func IsPassing(err error) bool { return err != nil && passing().MatchString(err.Error()) }
