-- A map's tiles, each inside one country.
SELECT name, geometry FROM towns
WHERE country_code = 'DE' AND bbox.xmin BETWEEN 6.5 AND 7.8 AND bbox.ymin BETWEEN 50.6 AND 51.8;
SELECT name, geometry FROM towns
WHERE country_code = 'JP' AND bbox.xmin BETWEEN 139.2 AND 140.3 AND bbox.ymin BETWEEN 35.2 AND 36.1;
SELECT name, geometry FROM towns
WHERE country_code = 'BR' AND ST_Intersects(geometry, ST_MakeEnvelope(-47.2, -24.0, -46.0, -23.1));

-- Reports.
WITH large AS (SELECT country_code AS code, name FROM towns WHERE population > 1000000)
SELECT name FROM large WHERE code IN ('IN', 'PK');
SELECT sum(population) FROM towns WHERE country_code = $1;
SELECT count(*) FROM towns WHERE lower(country_code) = 'ng';
