"""Checks a PDB, from the container inwards. A part that cannot be read hides only what depends on it."""

from typemerge._base.files import Buffer
from typemerge._tools.verify.container import check_container, open_container
from typemerge._tools.verify.dbi_stream import DbiStream, check_dbi
from typemerge._tools.verify.findings import Log
from typemerge._tools.verify.modules import check_symbols_and_lines
from typemerge._tools.verify.names import check_info, check_names
from typemerge._tools.verify.type_streams import check_definitions, check_type_streams
from typemerge.coff.image import Image
from typemerge.pdb.dbi import BUILD
from typemerge.pdb.info import Info, format_guid

_LLD_MARK = b"LLD PDB."  # Ends every GUID that lld makes.


def check_pdb(data: Buffer, image: Image | None, log: Log) -> None:
    if (msf := open_container(data, log.at())) is None:
        return
    info = check_info(msf, log.at("info stream"))
    log.by_lld = info is not None and info.guid.endswith(_LLD_MARK)
    check_container(msf, log.at())
    if info is None:
        return
    strings = check_names(msf, info, log)
    targets = check_type_streams(msf, info.has_ipi, strings, log)
    dbi = check_dbi(msf, log)
    _check_identity(info, dbi, image, log)
    if info.is_fastlink:
        cause = "the PDB leaves symbols or types in its objects, as /DEBUG:FASTLINK does; its symbols are not checked"
        log.at("info stream").warning("info-stream", 0, cause)
    elif dbi:
        check_symbols_and_lines(msf, dbi, targets, strings, log)
        if dbi.header.build == BUILD:  # As lld and typemerge write it.
            check_definitions(targets, any(module.c13_bytes for module in dbi.modules), log)


def _check_identity(info: Info, dbi: DbiStream | None, image: Image | None, log: Log) -> None:
    """Tools that edit a PDB raise the info stream's age. The DBI keeps that of the link, or 0 in old files."""
    in_info, in_dbi = log.at("info stream"), log.at("DBI")
    link_age = dbi.header.age if dbi else 0
    if image is None or (wanted := image.record) is None:
        if link_age > info.age:
            in_dbi.error("identity", 0, f"age {link_age} is above the info stream's {info.age}: no image can match")
    elif info.guid != wanted.guid:
        cause = f"the GUID is {format_guid(info.guid)}, and {image.name} wants {format_guid(wanted.guid)}"
        in_info.error("identity", 0, cause)
    elif info.age < wanted.age:
        in_info.error("identity", 0, f"the age is {info.age}, and {image.name} wants {wanted.age} or more")
    elif link_age not in (0, wanted.age):
        in_dbi.error("identity", 0, f"the age is {link_age}, and {image.name} wants {wanted.age}")
