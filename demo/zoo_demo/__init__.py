"""The zoo in a browser. `zoo demo` runs `zoo_demo.server.serve`."""
