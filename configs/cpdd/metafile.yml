# FLOPs are at 640². No model has been trained in full, so there are no results.
Collections:
- Name: CPDD-YOLOv8
  README: configs/cpdd/README.md
  Metadata:
    Training Data: VisDrone2019-DET
    Architecture:
    - C2fGAM
    - P2
    - DSC2f
    - DyHead
Models:
- Name: cpdd_n_visdrone
  In Collection: CPDD-YOLOv8
  Config: configs/cpdd/cpdd_n_visdrone.py
  Metadata:
    Parameters: 3941700
    FLOPs: 34884000000
  Results: []
- Name: cpdd_s_visdrone
  In Collection: CPDD-YOLOv8
  Config: configs/cpdd/cpdd_s_visdrone.py
  Metadata:
    Parameters: 14807752
    FLOPs: 121501000000
  Results: []
