# FLOPs are at 640². No model has been trained in full, so there are no results.
Collections:
- Name: PTCDet
  README: configs/ptcdet/README.md
  Metadata:
    Training Data: VisDrone2019-DET
    Architecture:
    - MFEA
    - WPFA
    - ESFD
    - INFL-CIoU
Models:
- Name: ptcdet_m_visdrone
  In Collection: PTCDet
  Config: configs/ptcdet/ptcdet_m_visdrone.py
  Metadata:
    Parameters: 26949980
    FLOPs: 104059000000
  Results: []
- Name: ptcdet_n_visdrone
  In Collection: PTCDet
  Config: configs/ptcdet/ptcdet_n_visdrone.py
  Metadata:
    Parameters: 3249568
    FLOPs: 13008000000
  Results: []
- Name: ptcdet_s_visdrone
  In Collection: PTCDet
  Config: configs/ptcdet/ptcdet_s_visdrone.py
  Metadata:
    Parameters: 11838816
    FLOPs: 39535000000
  Results: []
