"""Run one of MMDetection's or MMYOLO's own tools, unchanged, with aerodet's parts and configs."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("package", choices=("mmdet", "mmyolo"))
    parser.add_argument("name", nargs="?", help="such as get_flops; without it, the tools are listed")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, metavar="ARGS", help="the tool's own")


def run(args: argparse.Namespace) -> None:
    from aerodet.analysis.upstream_tools import run_tool, tools

    if args.name is None:
        print("\n".join(tools(args.package)))
    else:
        run_tool(args.package, args.name, args.arguments)
