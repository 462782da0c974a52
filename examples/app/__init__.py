"""Turns an App into a Deployment and a Service, and whatever else its spec switches on."""
