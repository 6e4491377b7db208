package browser

import (
	"errors"
	"fmt"

	"golang.org/x/sys/windows/registry"
)

func register(p Profile) error {
	key, _, err := registry.CreateKey(registry.CURRENT_USER, p.key, registry.SET_VALUE)
	if err != nil {
		return fmt.Errorf(`HKCU\%s: %w`, p.key, err)
	}
	defer key.Close()
	return key.SetStringValue("", p.manifest())
}

func unregister(p Profile) error {
	if registered(p) != nil { // it is gone, or another's
		return nil
	}
	return registry.DeleteKey(registry.CURRENT_USER, p.key)
}

func registered(p Profile) error {
	key, err := registry.OpenKey(registry.CURRENT_USER, p.key, registry.QUERY_VALUE)
	if err != nil {
		return fmt.Errorf(`HKCU\%s: %w`, p.key, err)
	}
	defer key.Close()
	if path, _, _ := key.GetStringValue(""); path != p.manifest() {
		return errors.New(`HKCU\` + p.key + " names another manifest")
	}
	return nil
}
