package main

func Example() {
	main()
	// Output:
	// awaiting-approval [over 50 euros]
	// completed "refunded 9000 cents on A7"
	// already-consumed
}
