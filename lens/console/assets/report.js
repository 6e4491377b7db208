// A report: the Observatory on the runs that its own file holds.

import { fileView, listenToKeys, present } from "./observatory.js";

/** @type {import("./run.js").Run[]} */
const reported = JSON.parse(document.getElementById("runs")?.textContent ?? "[]");
const showReport = () => present(fileView("Trace report", reported, "#/runs"));

addEventListener("hashchange", showReport);
listenToKeys();
showReport();
