# Set any of these, in a config or with --cfg-options, and all that depends on it follows.
data_root = None  # the data set's folder, or several
data_format = None  # visdrone, coco, voc, yolo, labelme or widerperson, where a folder holds several
protocols = None  # to score by; the first chooses best.pth
classes = None  # names, in the order of the model's outputs
image_size = None  # the long side in pixels, a multiple of 32
tile = None  # train on crops of this size at the images' own resolution, and score by tiles
batch_size = None  # images per batch and process
epochs = None
minutes = None  # fit the schedule to this much training time
model_scale = None  # n, s or m
pixel_range = None  # the values that become black and white, in images that are not 8-bit
bands = None  # of red, green and blue, or of grey, counted from 1
applied_settings = dict()

deform_backend = None  # "portable" or "mmcv" forces what backs the deformable convolution

custom_imports = dict(imports=["aerodet"], allow_failed_imports=False)
default_scope = "mmyolo"
runner_type = "mmyolo.AerodetRunner"

default_hooks = dict(
    timer=dict(type="IterTimerHook"),
    logger=dict(type="LoggerHook", interval=10, ignore_last=False),
    param_scheduler=None,  # the runner adds it for a config that has a `param_scheduler`
    checkpoint=dict(type="RunCheckpointHook"),
    sampler_seed=dict(type="DistSamplerSeedHook"),
    visualization=dict(type="mmdet.DetVisualizationHook"),
    progress=dict(type="ProgressHook"),
)
__start = "fork" if __import__("sys").platform == "linux" else "spawn"
env_cfg = dict(
    cudnn_benchmark=True,
    mp_cfg=dict(mp_start_method=__start, opencv_num_threads=0),
    dist_cfg=dict(backend="nccl"),  # gloo takes its place without a GPU
)
visualizer = dict(type="mmdet.DetLocalVisualizer", vis_backends=[dict(type="LocalVisBackend")], name="visualizer")
log_processor = dict(window_size=10, by_epoch=True)
log_level = "INFO"
randomness = dict(seed=0)
load_from = None
resume = False
