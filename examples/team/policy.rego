package lens.act

require_approval contains "a refund" if input.tool == "refund"

require_approval contains {"reason": "over 500 euros", "approvers": 2, "groups": ["finance"]} if {
	input.tool == "refund"
	input.args.euros > 500
}
