// Package clustercmd has the verbs that show and administer a whole cluster, through its scheduler.
package clustercmd
