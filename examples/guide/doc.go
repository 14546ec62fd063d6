// Package guide has no code but its tests. They run the short programs of the README and of docs/, and check
// that the pages show them as they are, and have no dead link.
package guide
