"""The clouds for which an image can be built: what each needs, and the builder's first settings."""

from collections.abc import Mapping
from dataclasses import dataclass

from setpoint import ObjectMeta
from setpoint.kinds.core_v1 import ConfigMap
from setpoint.operators.kata.api import NAMESPACE, Infrastructure

SUBSCRIPTION_KEYS = ("ORG_ID", "ACTIVATION_KEY")
"""A Red Hat subscription, which users put into a recipe."""

_ANY_RECIPE = {
    "PODVM_DISTRO": "rhel",
    "UPDATE_PEERPODS_CM": "yes",
    "DOWNLOAD_SOURCES": "no",
    "CONFIDENTIAL_COMPUTE_ENABLED": "no",
}
_CLOUD_RECIPE = {
    **_ANY_RECIPE,
    "INSTALL_PACKAGES": "no",
    "ENABLE_NVIDIA_GPU": "no",
    "BOOT_FIPS": "no",
    "DISABLE_CLOUD_CONFIG": "true",
    "NVIDIA_DRIVER_VERSION": "535",
    "NVIDIA_USERSPACE_VERSION": "1.13.5-1",
    "CAA_REF": "v0.8.0-1.6",
    "CAA_SRC": "https://gitlab.cee.redhat.com/osc/midstream/cloud-api-adaptor",
}


@dataclass(frozen=True, kw_only=True)
class Provider:
    name: str
    id_key: str  # where the settings hold the image's ID
    id_variable: str  # where the deletion Job takes it
    needed_credentials: tuple[str, ...]
    needed_settings: tuple[str, ...]
    first_recipe: Mapping[str, str]
    has_gallery: bool = False  # which holds the image, and is named after the cluster

    @property
    def recipe_name(self) -> str:
        return f"{self.name}-podvm-image-cm"

    def recipe(self, cluster_id: str) -> ConfigMap:
        gallery = {"IMAGE_GALLERY_NAME": f"PodVMGallery_{cluster_id[:8]}"} if self.has_gallery else {}
        meta = ObjectMeta(name=self.recipe_name, namespace=NAMESPACE)
        return ConfigMap(metadata=meta, data={**self.first_recipe, **gallery})

    def lacking(self, credentials: Mapping[str, bytes], settings: Mapping[str, str]) -> list[str]:
        """The needed keys that are absent or empty."""
        return [
            *(key for key in self.needed_credentials if not credentials.get(key)),
            *(key for key in self.needed_settings if not settings.get(key)),
        ]


AZURE = Provider(
    name="azure",
    id_key="AZURE_IMAGE_ID",
    id_variable="IMAGE_ID",
    needed_credentials=("AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET", "AZURE_SUBSCRIPTION_ID"),
    needed_settings=("CLOUD_PROVIDER", "AZURE_REGION", "AZURE_RESOURCE_GROUP"),
    has_gallery=True,
    first_recipe={
        **_CLOUD_RECIPE,
        "IMAGE_BASE_NAME": "podvm-image",
        "IMAGE_VERSION_MAJ_MIN": "0.0",
        "BASE_IMAGE_SKU": "93_gen2",
        "VM_SIZE": "Standard_D2as_v5",
        "CONFIDENTIAL_COMPUTE_TYPE": "snp",
        "IMAGE_DEFINITION_NAME": "podvm-image",
        "IMAGE_DEFINITION_PUBLISHER": "RedHat",
        "IMAGE_DEFINITION_OFFER": "OSC-PodVM",
        "IMAGE_DEFINITION_SKU": "OSC-PodVM",
        "IMAGE_DEFINITION_OS_TYPE": "Linux",
        "IMAGE_DEFINITION_OS_STATE": "Generalized",
        "IMAGE_DEFINITION_VM_GENERATION": "V2",
        "IMAGE_DEFINITION_ARCHITECTURE": "x64",
    },
)
AWS = Provider(
    name="aws",
    id_key="PODVM_AMI_ID",
    id_variable="AMI_ID",
    needed_credentials=("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    needed_settings=("CLOUD_PROVIDER", "AWS_REGION", "AWS_SUBNET_ID", "AWS_VPC_ID", "AWS_SG_IDS"),
    first_recipe={
        **_CLOUD_RECIPE,
        "AMI_BASE_NAME": "podvm-image",
        "AMI_VERSION_MAJ_MIN": "0.0",
        "AMI_VOLUME_SIZE": "30",
        "INSTANCE_TYPE": "c4.xlarge",
    },
)
LIBVIRT = Provider(
    name="libvirt",
    id_key="LIBVIRT_IMAGE_ID",
    id_variable="LIBVIRT_IMAGE_ID",
    needed_credentials=("CLOUD_PROVIDER", "LIBVIRT_URI", "LIBVIRT_POOL", "LIBVIRT_VOL_NAME"),
    needed_settings=("CLOUD_PROVIDER",),
    first_recipe={
        **_ANY_RECIPE,
        **dict.fromkeys((*SUBSCRIPTION_KEYS, "PODVM_IMAGE_URI"), ""),
        "BASE_OS_VERSION": "9.4",
        "SE_BOOT": "true",
        "CAA_REF": "v0.8.2",
        "CAA_SRC": "https://github.com/confidential-containers/cloud-api-adaptor",
    },
)
SUPPORTED = {each.name: each for each in (AZURE, AWS, LIBVIRT)}
"""In the order in which a Job reads their recipes."""


def platform_of(infrastructure: Infrastructure) -> str:
    platform = infrastructure.status.platform_status.type.lower()
    return LIBVIRT.name if platform == "none" else platform
