// Package guide has no code but its tests. They run the short programs of docs/guide.md, and check that the
// pages show them as they are.
package guide
