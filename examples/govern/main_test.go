package main

func Example() {
	main()
	// Output:
	// page unknown show
	// element declared-ai hide
	// element unknown show
	// image likely-ai blur
	// changed: true
	// restored: true
}
