//go:build !verbs

package jobs

const hasVerbs = false
