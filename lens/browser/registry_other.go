//go:build !windows

package browser

// Here a browser finds the manifest by its place alone.

func register(Profile) error   { return nil }
func unregister(Profile) error { return nil }
func registered(Profile) error { return nil }
