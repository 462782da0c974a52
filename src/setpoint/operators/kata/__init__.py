"""Private: installs Kata Containers on OpenShift through the machine-config operator."""
