package console

import "time"

const (
	minSecretChars = 20
	maxTraceBytes  = 64 << 20 // a file that is opened or made into a report; a page holds all of it

	pageRuns   = 50
	pageEvents = 4000 // read for one page of runs, however few of them match

	inboxRequests = 100     // the oldest; more come in as these are answered
	inboxBytes    = 8 << 20 // of arguments in one answer; the rest come in the next

	longestWait = 20 * time.Second       // of a call that waits for the inbox to change
	recheck     = 2 * time.Second        // for what no store signals: a deadline, or one grant of several
	settle      = 100 * time.Millisecond // between looks at a busy store
)
