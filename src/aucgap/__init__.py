"""aucgap: will an offline AUC gain survive serving?"""
